"""Whom clients without a login act as, which principal a login has, and which Unix user a framework's processes get."""

from django.conf import settings
from django.core.exceptions import PermissionDenied

from allocation.errors import quoted
from cluster.fleet.models import Agent
from cluster.frameworks.models import Framework
from cluster.tenancy.logins import Login
from cluster.tenancy.models import User
from cluster.tenancy.permissions import may_administer

LONGEST_ACCOUNT = 64


def anonymous_user() -> User | None:
    """None unless the operator has named an account for them, and it is switched on."""
    name = settings.ANONYMOUS_USER
    return User.objects.filter(username=name, is_active=True).first() if name else None


def has_principal(login: Login, principal: str | None) -> bool:
    """Besides its user's name, it has the one sent with its token, unless that is another user's.

    So a framework that moves in keeps the principal that its reservations are marked with. That gives it no rights.
    """
    if principal == login.user.username:
        return True
    return bool(principal) and principal == login.name and not User.objects.filter(username__iexact=principal).exists()


def account_for(framework: Framework, asked: str | None, agent: Agent) -> str:
    """`asked` is a command's own `user`. Empty means the agent's --task-user.

    Clients fill in a framework's `user` unasked, with root or whoever started them, so it counts only for an admin.
    """
    owner = framework.owner
    if may_administer(owner):
        account: str = asked or framework.info.get("user") or owner.unix_account
        if len(account) > LONGEST_ACCOUNT:
            raise PermissionDenied(f"{quoted(account)} is too long for the name of a Unix user.")
        return account
    gets_anyway = owner.unix_account if agent.unix_account == "root" else agent.unix_account
    if asked and asked not in (owner.unix_account, gets_anyway):
        raise PermissionDenied(f"{owner} may not run tasks as the Unix user {quoted(asked)}; leave 'user' out.")
    return owner.unix_account
