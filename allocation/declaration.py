"""What an agent says that it has, and has reserved for roles: `cpus:4;cpus(eng):2` is six, of which two are eng's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from allocation.amounts import GPUS, PORTS, UNIT
from allocation.errors import BadInput, quoted
from allocation.names import parse_role_name
from allocation.parcels import PLAIN, Parcel
from allocation.ranges import size
from allocation.resources import Resources, Value, checked_resources, entries_in, split_role, summed_values, total

MOST_ROLES = 1000


class Declaration(NamedTuple):
    totals: Mapping[str, Value]  # with their zeros, which take away what was discovered
    reserved: Mapping[str, Resources] = {}  # by role


def parse_declaration(text: str) -> Declaration:
    return declaration_of((*split_role(name), value) for name, value in entries_in(text))


def declaration_of(entries: Iterable[tuple[str, str | None, object]]) -> Declaration:
    """Each is a resource's name, the role that it is reserved for if any, and its value as written."""
    entries = list(entries)
    totals = summed_values((name, value) for name, _, value in entries)
    by_role = defaultdict(list)
    for name, role, value in entries:
        if role is not None:
            by_role[role].append((name, value))
    reserved = {role: Resources.of(summed_values(own)) for role, own in by_role.items()}
    return Declaration(totals, checked_reservations(reserved, checked_resources(totals)))


def checked_reservations(reserved: Mapping[str, Resources], whole: Resources) -> dict[str, Resources]:
    """Without the empty ones."""
    if len(reserved) > MOST_ROLES:
        raise BadInput(f"reserves for more than {MOST_ROLES:,} roles")
    for role, part in reserved.items():
        if parse_role_name(role) != role:
            raise BadInput(f"{quoted(role)} is not a role name: it cannot have spaces")
        if part.sets or part.ranges.keys() - {PORTS}:
            raise BadInput(f"only numbers and ports can be reserved, but the role {quoted(role)} has something else")
        if part.scalars.get(GPUS, 0) % UNIT:
            raise BadInput(f"the gpus of the role {quoted(role)} must be a whole number")
    together = total(reserved.values())
    if size(together.ranges.get(PORTS, ())) < sum(size(part.ranges.get(PORTS, ())) for part in reserved.values()):
        raise BadInput("reserves a port for two roles")
    if not Parcel({PLAIN: whole}).covers(Parcel({PLAIN: together})):
        raise BadInput("reserves more than the agent has")
    return {role: part for role, part in reserved.items() if part != Resources()}
