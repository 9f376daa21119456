"""Which shapes fit anywhere. One that has been found to fit nowhere is looked for only where room was freed since."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

from allocation.books import Books
from allocation.books.agents import Agent
from allocation.books.fleet import AgentSet
from allocation.books.work import Ask, Shape
from allocation.placement.admission import open_to
from allocation.placement.ranking import ranking_for
from allocation.vectors import GUARD

MOST_FREED = 64  # on more agents than this, the rankings are quicker


def with_room(books: Books, shapes: Iterable[Shape]) -> set[Shape]:
    if len(books.freed) > MOST_FREED:
        books.full.clear()
    roomy, asked = set[Shape](), set(shapes)
    for agent in list(books.freed):
        fitting = _fitting(books, agent, books.full)
        roomy.update(fitting)
        if not fitting:
            books.freed.remove(agent)
    roomy &= asked
    for shape in asked - books.full:
        if _is_ranked_anywhere(books, shape):
            roomy.add(shape)
        else:
            books.full.add(shape)
    return roomy


def still_with_room(books: Books, shapes: set[Shape], doubtful: Shape) -> set[Shape]:
    """Looks again at the doubtful one, and at those for which that costs little."""
    looked_at = shapes & books.full | shapes & {doubtful}
    return shapes - looked_at | with_room(books, looked_at)


class Reach:
    """For each waiting shape, the agents that windows leave open to any who ask for it.

    Room that is barred to all of them would otherwise have each tried in turn, in every cycle.
    """

    def __init__(self, books: Books, asks: Mapping[Shape, Iterable[Ask]], now: float) -> None:
        self._books, self._asks, self._now = books, asks, now
        self._open: dict[Shape, AgentSet] = {}

    def of(self, shape: Shape) -> AgentSet:
        if not self._books.fleet.windows.mask:
            return self._books.fleet.everyone
        if shape not in self._open:
            jobs = {(ask.job.time_limit, ask.job.preemptible): ask.job for ask in self._asks.get(shape, ())}
            self._open[shape] = reduce(or_, (open_to(self._books, job, self._now) for job in jobs.values()), 0)
        return self._open[shape]

    def narrowed(self, roomy: set[Shape], doubtful: Iterable[Shape]) -> set[Shape]:
        if not self._books.fleet.windows.mask:
            return roomy
        return roomy - {it for it in doubtful if it in roomy and not _is_ranked_anywhere(self._books, it, self.of(it))}


def _fitting(books: Books, agent: Agent, shapes: Iterable[Shape]) -> list[Shape]:
    free = agent.free if agent.window > books.fleet.made_at else 0
    return [
        shape
        for shape in shapes
        if (left := free - shape.need) >= 0 and not left & GUARD
        if agent.has_room(shape) and books.fleet.hosts(shape).flags[agent.order]
    ]


def _is_ranked_anywhere(books: Books, shape: Shape, among: AgentSet = -1) -> bool:
    hosts = books.fleet.hosts(shape).mask & among
    zones = sorted((zone for zone in books.fleet.zones if zone.mask & hosts), key=lambda zone: zone.has_gpus)
    return any(ranking_for(books, shape, zone, None, zone.mask & among).best() is not None for zone in zones)
