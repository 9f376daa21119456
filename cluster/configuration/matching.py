"""Which stored reservation or window an entry of a file means. They have no names, so they are known by likeness."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from allocation.documents.calendar import MaintenanceDocument, ReservationDocument
from allocation.specs import NEVER

Row = TypeVar("Row")
D = TypeVar("D", ReservationDocument, MaintenanceDocument)
Span = ReservationDocument | MaintenanceDocument


def same_time(wanted: Span, stored: Span, now: float) -> bool:
    """An entry with no start means from now on, and so does whatever has begun."""
    begun = wanted.start is None and (stored.start is None or stored.start <= now)
    return (begun or _same_moment(wanted.start, stored.start)) and _same_moment(wanted.end, stored.end)


def _same_moment(one: float | None, other: float | None) -> bool:
    return one == other if one is None or other is None else abs(one - other) < 0.001


def _moved(wanted: Span, stored: Span, now: float) -> bool:
    """A drain is never taken for a window that ends, nor a booking for a reservation for good."""
    overlaps = (wanted.start or now) < (stored.end or NEVER) and (stored.start or now) < (wanted.end or NEVER)
    return overlaps and (wanted.end is None) == (stored.end is None)


def _apart_from(*ignored: str) -> Callable[[Span], Hashable]:
    def key(document: Span) -> Hashable:
        derived = "agents" if getattr(document, "machines", ()) else ""  # they follow the machines that have joined
        return tuple(_unordered(value) for name, value in document if name not in ("start", "end", derived, *ignored))

    return key


def _unordered(value: object) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((name, _unordered(inner)) for name, inner in value.items())
    return frozenset(map(repr, value)) if isinstance(value, tuple | list) else repr(value)


class Likeness(NamedTuple, Generic[D]):
    key: Callable[[D], Hashable]
    holds: Callable[[D, D, float], bool]


def _resized(document: ReservationDocument) -> Hashable:
    return _apart_from("resources", "count")(document), frozenset(document.resources)


def _other_agents(wanted: MaintenanceDocument, stored: MaintenanceDocument, now: float) -> bool:
    shared = set(wanted.agents) & set(stored.agents)
    return bool(shared) and wanted.end is not None and same_time(wanted, stored, now)


# The first is sameness. Each of the others is the same thing, edited in one way.
RESERVATIONS: Sequence[Likeness[ReservationDocument]] = (
    Likeness(_apart_from(), same_time),
    Likeness(_resized, same_time),
    Likeness(_apart_from(), _moved),
)
WINDOWS: Sequence[Likeness[MaintenanceDocument]] = (
    Likeness(_apart_from(), same_time),
    Likeness(_apart_from("reason"), same_time),
    Likeness(_apart_from("agents", "machines"), _other_agents),
    Likeness(_apart_from(), _moved),
)


class Match(NamedTuple, Generic[Row]):
    row: Row
    is_same: bool


def match(
    wanted: Mapping[int, D], stored: Mapping[Row, D], likenesses: Sequence[Likeness[D]], now: float
) -> dict[int, Match[Row]]:
    """By position in the file. No row is matched twice, so two entries that are alike stand for two rows."""
    matches: dict[int, Match[Row]] = {}
    left = dict(stored)
    for rank, likeness in enumerate(likenesses):
        alike = defaultdict(list)
        for row, document in left.items():
            alike[likeness.key(document)].append(row)
        for position, document in wanted.items():
            rows = [] if position in matches else alike[likeness.key(document)]
            if found := next((row for row in rows if likeness.holds(document, left[row], now)), None):
                matches[position] = Match(found, rank == 0)
                rows.remove(found)
                del left[found]
    return matches
