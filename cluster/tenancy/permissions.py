"""Who may do what. Services enforce these rules; pages ask them to decide what to show."""

from collections.abc import Iterable
from typing import Protocol

from django.core.exceptions import PermissionDenied

from allocation.errors import quoted
from allocation.names import is_within
from cluster.tenancy.models import Level, User

_RANKS = {level: rank for rank, level in enumerate(Level.values)}


class Owned(Protocol):
    """A job, as far as these rules care."""

    owner_id: int
    role_name: str


def has_level(user: User, level: Level) -> bool:
    return user.is_active and _RANKS[user.level] >= _RANKS[level]


def require(user: User, level: Level, to: str) -> None:
    """`to` names the deed, as in `drain agents`."""
    if not user.is_active:
        raise PermissionDenied(f"The account of {user} is switched off.")
    if not has_level(user, level):
        raise PermissionDenied(f"It takes the level {level} to {to}, and {user} has the level {user.level}.")


def may_operate(user: User) -> bool:
    """To drain and resume agents, to book and schedule, and to read the audit trail and snapshots."""
    return has_level(user, Level.OPERATOR)


def may_administer(user: User) -> bool:
    """To change roles, quotas, the policy and people."""
    return has_level(user, Level.ADMIN)


def role_names(user: User) -> list[str]:
    """One query, or none after `prefetch_related_objects([user], "roles")`."""
    return [role.name for role in user.roles.all()]


def is_member(user: User, role: str) -> bool:
    return any(is_within(role, own) for own in role_names(user))


def may_run_in(user: User, role: str) -> bool:
    """An operator looks after the fleet, but spends a role's share only as its member."""
    return may_administer(user) or (has_level(user, Level.MEMBER) and is_member(user, role))


def require_run_in(user: User, roles: Iterable[str]) -> None:
    for role in roles:
        if not may_run_in(user, role):
            require(user, Level.MEMBER, "submit jobs")
            own = ", ".join(role_names(user))
            advice = f"only in {own} and the roles below" if own else "in none until an admin gives them a role"
            raise PermissionDenied(f"{user} may not run jobs in the role {quoted(role)}: {advice}.")


def may_cancel(user: User, job: Owned) -> bool:
    return may_operate(user) or (has_level(user, Level.MEMBER) and job.owner_id == user.pk)


def require_cancel(user: User, job: Owned) -> None:
    if not may_cancel(user, job):
        require(user, Level.MEMBER, "cancel jobs")
        require(user, Level.OPERATOR, "cancel somebody else's job")


def may_see_private(user: User, job: Owned) -> bool:
    """A job's logs, commands and environment, which may hold secrets. Whoever leaves a role loses sight of them."""
    return may_operate(user) or is_member(user, job.role_name)


def require_see_private(user: User, job: Owned) -> None:
    if not may_see_private(user, job):
        raise PermissionDenied(
            f"This job's output is for the members of {quoted(job.role_name)}, operators and admins."
        )
