"""The calendar as Mesos's maintenance schedule: windows of machines, which are draining or down."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from allocation.documents.fields import LAST_YEAR
from allocation.errors import BadInput
from cluster.fleet.machines import Machine, Roster, machines_in
from cluster.fleet.models import MaintenanceWindow
from cluster.fleet.states import not_over

_EPOCH = datetime.fromtimestamp(0, UTC)
_TICK = timedelta(microseconds=1)

Times = tuple[datetime, datetime | None]


class Span(NamedTuple):
    """In nanoseconds."""

    start: int
    duration: int | None = None

    @classmethod
    def of(cls, window: MaintenanceWindow) -> "Span":
        """As it was written, unless the window has been moved since."""
        if window.nanoseconds and (written := cls(*window.nanoseconds)).times() == (window.start, window.end):
            return written
        duration = None if window.end is None else (window.end - window.start) // _TICK * 1000
        return cls((window.start - _EPOCH) // _TICK * 1000, duration)

    def check(self) -> None:
        if self.duration is not None and self.duration < 0:
            raise BadInput("cannot be negative", field="unavailability.duration")
        if self.start < 0 or self.times()[0].year > LAST_YEAR:
            raise BadInput(f"must be between the years 1970 and {LAST_YEAR}", field="unavailability.start")

    def times(self) -> Times:
        start = _EPOCH + self.start // 1000 * _TICK
        end = None if self.duration is None else start + max(self.duration // 1000, 1) * _TICK
        return start, end if end and end.year <= LAST_YEAR else None

    def roughly(self) -> tuple[int, int | None]:
        """Tools such as jq keep only 16 digits of a number."""
        return round(self.start, -6), self.duration and round(self.duration, -6)


class Entry(NamedTuple):
    window: MaintenanceWindow
    machines: list[Machine]
    agents: set[int]

    @property
    def is_own(self) -> bool:
        """Whether a new schedule replaces it."""
        return bool(self.window.machines) and not self.window.down


class Schedule:
    """Every window that is not over, whichever door it came through."""

    def __init__(self, now: datetime) -> None:
        self.now, self.roster = now, Roster.load()
        windows = MaintenanceWindow.objects.filter(not_over(now))
        agents: defaultdict[int, set[int]] = defaultdict(set)
        for window, agent in windows.filter(agents__isnull=False).values_list("id", "agents"):
            agents[window].add(agent)
        entries = (Entry(window, self._listed(window, agents[window.pk]), agents[window.pk]) for window in windows)
        self.entries = [entry for entry in entries if entry.machines]

    def shown(self) -> list[Entry]:
        """A window of /machine/down shows only for the machines that have no other."""
        others = self.keys_of(machine for entry in self.entries if not entry.window.down for machine in entry.machines)
        entries = (
            entry._replace(machines=[machine for machine in entry.machines if not self.is_among(machine, others)])
            if entry.window.down
            else entry
            for entry in self.entries
        )
        return [entry for entry in entries if entry.machines]

    def taken_down(self) -> list[Machine]:
        return [machine for entry in self.entries if entry.window.down for machine in entry.machines]

    def statuses(self) -> tuple[list[Machine], list[Machine]]:
        """Those that are draining, and those that are down: by hand or by the clock. Each is listed once."""
        draining: list[Machine] = []
        down: list[Machine] = []
        seen: set[Machine | int] = set()
        for entry in self.entries:  # in the order of their starts
            for machine in entry.machines:
                if not self.is_among(machine, seen):
                    seen |= self.keys_of([machine])
                    (down if entry.window.start <= self.now else draining).append(machine)
        return draining, down

    def keys_of(self, machines: Iterable[Machine]) -> set[Machine | int]:
        """Everything by which one of them may be asked for."""
        return {key for machine in machines for key in self._keys(machine)}

    def is_among(self, machine: Machine, keys: set[Machine | int]) -> bool:
        return machine.folded() in keys or not keys.isdisjoint(self.roster.agents_of(machine))

    def _keys(self, machine: Machine) -> Iterator[Machine | int]:
        yield from (machine.folded(), Machine(machine.hostname.lower()), Machine("", machine.ip))
        yield from self.roster.agents_of(machine)

    def _listed(self, window: MaintenanceWindow, agents: set[int]) -> list[Machine]:
        """Its agents may have been changed through another door, and they have the last word."""
        machines, unnamed = [], set(agents)
        for machine in machines_in(window):
            matching = self.roster.agents_of(machine)
            if not matching or matching & agents:
                machines.append(machine)
                unnamed -= matching
        return machines + sorted(Machine(self.roster.names[id]) for id in unnamed if id in self.roster.names)
