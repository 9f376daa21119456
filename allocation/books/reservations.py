"""One agent's reservations: which are in force, and how much of each is in use (rule 14)."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from allocation.books.roles import Role
from allocation.books.work import Run
from allocation.parcels import UNMARKED
from allocation.ranges import Ranges
from allocation.vectors import Vector, least


class Reservation(NamedTuple):
    role: Role
    amounts: Vector
    start: float
    end: float
    mark: str = UNMARKED
    ports: Ranges = ()


def in_force(reservations: Iterable[Reservation], at: float) -> dict[Role, Vector]:
    """By role, the deepest first."""
    reserved: dict[Role, Vector] = {}
    for reservation in sorted(reservations, key=lambda reservation: -len(reservation.role.lineage)):
        if reservation.start <= at < reservation.end:
            reserved[reservation.role] = reserved.get(reservation.role, 0) + reservation.amounts
    return reserved


def usage_by_role(runs: Iterable[Run]) -> dict[Role, Vector]:
    usage: dict[Role, Vector] = {}
    for run in runs:
        for role, amounts in run.inside():
            usage[role] = usage.get(role, 0) + amounts
    return usage


def unused_parts(reserved: Mapping[Role, Vector], usage: Mapping[Role, Vector]) -> dict[Role, Vector]:
    """A task fills its own role's reservation first, and then those of the roles above."""
    covered: dict[Role, Vector] = {}
    for role, amounts in reserved.items():
        inside = sum(used for user, used in usage.items() if user.is_within(role))
        inside -= sum(used for deeper, used in covered.items() if deeper.is_within(role))
        covered[role] = least(inside, amounts)
    return {role: amounts - covered[role] for role, amounts in reserved.items()}
