"""What frameworks have declined, kept by agent so that one look tells who would refuse an offer."""

from collections.abc import Callable, Iterator
from functools import reduce
from heapq import heappop, heappush
from operator import or_

from allocation.books.bundles import Lots, covers
from allocation.books.seats import SeatSet
from allocation.specs import NEVER


class Filters:
    def __init__(self) -> None:
        self.by_agent: dict[str, dict[Lots, dict[float, SeatSet]]] = {}  # then by what was declined, and until when
        self._lapses: list[tuple[float, str]] = []  # a heap; it may list filters that have been cleared
        self._filtering: SeatSet = 0  # no fewer than have one

    def __iter__(self) -> Iterator[tuple[SeatSet, float]]:
        for declined in self.by_agent.values():
            for lapses in declined.values():
                yield from ((seats, until) for until, seats in lapses.items())

    @property
    def next_lapse(self) -> float:
        return self._lapses[0][0] if self._lapses else NEVER

    def add(self, seats: SeatSet, agent: str, lots: Lots, until: float) -> None:
        lapses = self.by_agent.setdefault(agent, {}).setdefault(lots, {})
        if until not in lapses:
            self.look_again(agent, until)
        lapses[until] = lapses.get(until, 0) | seats
        self._filtering |= seats

    def look_again(self, agent: str, at: float) -> None:
        heappush(self._lapses, (at, agent))

    def refusing(self, agent: str, lots: Lots) -> SeatSet:
        seats = 0
        for declined, lapses in self.by_agent.get(agent, {}).items():
            if covers(declined, lots):
                seats = reduce(or_, lapses.values(), seats)
        return seats

    def refusing_any(self, test: Callable[[Lots], bool]) -> SeatSet:
        """Those who refuse something that passes the test, on whichever agent."""
        seats = 0
        for declined in self.by_agent.values():
            for lots, lapses in declined.items():
                if test(lots):
                    seats = reduce(or_, lapses.values(), seats)
        return seats

    def clear(self, seats: SeatSet) -> list[str]:
        """Returns the agents on which they had any."""
        if not seats & self._filtering:
            return []
        self._filtering &= ~seats
        return [agent for agent in list(self.by_agent) if self._drop(agent, seats, -NEVER)]

    def lapse(self, now: float) -> set[str]:
        """Returns the agents to look at again."""
        agents = set()
        while self.next_lapse <= now:
            agents.add(heappop(self._lapses)[1])
        for agent in agents & self.by_agent.keys():
            self._drop(agent, 0, now)
        return agents

    def _drop(self, agent: str, seats: SeatSet, now: float) -> bool:
        before = self.by_agent.pop(agent)
        after = {
            lots: standing
            for lots, lapses in before.items()
            if (standing := {until: left for until, who in lapses.items() if until > now and (left := who & ~seats)})
        }
        if after:
            self.by_agent[agent] = after
        return after != before
