"""Users, their levels and their roles.

They change under the same lock as roles and jobs, so no two admins demote each other, and nothing in use is deleted.
"""

from django.contrib.auth.hashers import make_password

from allocation.errors import BadInput, quoted
from cluster.cycles.changes import configuration_change
from cluster.lookups import afresh, named
from cluster.tenancy import audit, throttle
from cluster.tenancy.documents import UserDocument, amended
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import require, role_names
from cluster.tenancy.services.roles import find_roles

FIRST_ADMIN = "admin"


def ensure_admin(password: str, unix_account: str) -> User:
    """An admin of this cluster. Only if it has none is `admin` made, with this password and account."""
    with configuration_change():
        admins = User.objects.filter(level=Level.ADMIN, is_active=True).order_by("id")
        if admin := admins.filter(username=FIRST_ADMIN).first() or admins.first():
            return admin
        admin = User.objects.filter(username=FIRST_ADMIN).first() or User(username=FIRST_ADMIN)
        admin.level, admin.is_active, admin.unix_account = Level.ADMIN, True, unix_account
        admin.set_password(password)
        admin.save()
        audit.record(audit.SYSTEM, "user.create", admin, after=user_fields(admin))
    return admin


def create_user(written: object, *, by: User) -> User:
    require(by, Level.ADMIN, "add users")
    document = UserDocument.parse(written)
    user = User(password=make_password(document.password))  # slow on purpose, so not behind the lock
    with configuration_change():
        _store(user, document)
        audit.record(by, "user.create", user, after=user_fields(user))
    return user


def update_user(user: User, written: object, *, by: User) -> User:
    require(by, Level.ADMIN, "change users")
    password = amended(UserDocument, user_fields(user), written).password
    hashed = password and make_password(password)
    with configuration_change():
        user = afresh(user)
        before = user_fields(user)
        document = amended(UserDocument, before, written)
        if Level(document.level) != Level.ADMIN or not document.active:
            _keep_an_admin(user, field="level" if document.active else "active")
        user.password = hashed or user.password
        _store(user, document)
        if password:
            throttle.forgive(user.username)
        after = user_fields(user) | ({"password": "(changed)"} if password else {})
        audit.record_change(by, "user.update", user, before, after)
    return user


def delete_user(user: User, *, by: User) -> None:
    require(by, Level.ADMIN, "delete users")
    with configuration_change():
        user = afresh(user)
        _keep_an_admin(user, field="")
        if user.jobs.exists():
            raise BadInput(f"{user} owns jobs, whose record must stay; set 'active' to false instead")
        if user.frameworks.exists():
            raise BadInput(f"{user} owns frameworks, whose record must stay; set 'active' to false instead")
        audit.record(by, "user.delete", user, before=user_fields(user))
        user.delete()


def find_user(username: str, *, field: str = "user") -> User:
    return named(User.objects.all(), [username], field=field, key="username")[username]


def user_fields(user: User) -> dict[str, object]:
    """The user as their document, without the password. Prefetch `roles` when there are many."""
    return {
        "username": user.username,
        "level": user.level,
        "roles": role_names(user),
        "unix_account": user.unix_account,
        "active": user.is_active,
    }


def _keep_an_admin(leaving: User, *, field: str) -> None:
    if list(User.objects.filter(level=Level.ADMIN, is_active=True)[:2]) == [leaving]:
        raise BadInput(f"{leaving} is the last admin; make another first", field=field)


def _store(user: User, document: UserDocument) -> None:
    username = document.username
    if User.objects.filter(username=username).exclude(pk=user.pk).exists():
        raise BadInput(f"the user {quoted(username)} exists already", field="username")
    roles = find_roles(document.roles, field="roles")
    user.username, user.level, user.is_active = username, document.level, document.active
    user.unix_account = document.unix_account
    user.save()
    user.roles.set(roles.values())
