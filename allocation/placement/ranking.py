"""For each shape and zone, the agents where it fits, the best first. Only agents that change are scored again."""

from collections.abc import Iterable
from copy import copy
from heapq import heapify, heappop, heappush
from itertools import compress
from typing import NamedTuple

from allocation import devices
from allocation.amounts import UNIT
from allocation.books import Books
from allocation.books.agents import BORROW_SHIFT, LOSS_SHIFT, ORDER, PREFER_SHIFT, Agent, Zone
from allocation.books.fleet import AgentSet
from allocation.books.roles import Role
from allocation.books.work import Group, Shape
from allocation.placement.value import valuer_of
from allocation.quota import fits_reservation, own_unused
from allocation.vectors import GUARD, fits, less, mask_of

MOST_PARTS_KEPT = 8
_ROOM = (1 << LOSS_SHIFT) - 1  # the part of a rank that is the agent's own


class Inside(NamedTuple):
    """Only agents on which the task would be in this role's reservation: wholly, or with some of each resource."""

    role: Role
    wholly: bool

    def holds(self, agent: Agent, shape: Shape) -> bool:
        if self.wholly:
            return fits_reservation(agent, self.role, shape)
        unused, named = own_unused(agent, self.role, shape)
        return bool(named) and mask_of(unused & named) == named


class Ranking:
    """A heap of ranks. One that its agent no longer has is found out when it comes to the top."""

    def __init__(
        self, books: Books, shape: Shape, zone: Zone, among: AgentSet | None = None, inside: Inside | None = None
    ) -> None:
        fleet = books.fleet
        self._shape, self._zone, self._inside, self._everyone = shape, zone, inside, fleet.agents
        self._hosts = fleet.hosts(shape).flags if among is None else fleet.flags(among & fleet.hosts(shape).mask)
        self._agents = zone.agents if among is None else list(compress(fleet.agents, self._hosts))
        self._valuer = valuer_of(books) if zone.has_gpus and books.by_value else None
        self._heap: list[int] = []
        self._position = -1

    def best(self) -> int | None:
        log, heap = self._zone.log, self._heap
        if self._position < 0 or len(heap) > 2 * len(self._agents) + 64:
            heap = self._heap = self.ranks(self._agents)
            heapify(heap)
        elif self._position != log.position:
            for rank in self.ranks(log.since(self._position)):
                heappush(heap, rank)
        self._position = log.position
        while heap:
            rank = heap[0]
            agent = self._everyone[rank & ORDER]
            if not (rank ^ agent.rank) & _ROOM and rank in self.ranks((agent,)):
                return rank
            heappop(heap)
        return None

    def ranks(self, agents: Iterable[Agent]) -> list[int]:
        """Of those on which the shape fits."""
        shape, hosts, valuer, inside, ranks = self._shape, self._hosts, self._valuer, self._inside, []
        need, cpus, mem, gpus = shape.need, shape.cpus, shape.mem, shape.gpus
        has_drawbacks = self._zone.reserved or shape.prefer
        for agent in agents:
            if (left := agent.free - need) < 0 or left & GUARD or not hosts[agent.order]:
                continue
            if inside and not inside.holds(agent, shape):
                continue
            rank = agent.rank
            if valuer and not gpus:  # quicker to work out than to look up
                worth = agent.worth or valuer.appraise(agent)
                lost = worth.value - worth.table.value(worth.good, worth.idle, worth.cpus - cpus, worth.mem - mem)
                rank += int(lost + 0.5) << LOSS_SHIFT
            elif valuer:
                choice = valuer.choice(agent, shape)
                if choice is None:
                    continue
                rank += choice[0] << LOSS_SHIFT
            elif devices.tightest(agent.devices, gpus) is None:
                continue
            ranks.append(rank + _drawbacks(agent, shape) if has_drawbacks else rank)
        return ranks

    def fork(self) -> "Ranking":
        """A copy for one search, from which that search can strike agents."""
        fork = copy(self)
        fork._heap = list(self._heap)
        return fork

    def strike_best(self) -> None:
        heappop(self._heap)


class BestFit(Ranking):
    """Where an agent's own rank is all there is to it, shapes share one sorted list and each keeps a place in it.

    The heap then holds only the agents that have changed since the sorting, and the next few from the list.
    """

    def __init__(self, books: Books, shape: Shape, zone: Zone) -> None:
        super().__init__(books, shape, zone)
        self._sorted: list[int] = []
        self._next = 0

    def best(self) -> int | None:
        log, everyone, need, hosts = self._zone.log, self._everyone, self._shape.need, self._hosts
        if self._position < 0 or len(self._heap) > len(everyone) + 64:
            self._position, self._sorted = self._zone.sorted_ranks()
            self._heap, self._next = [], 0
        heap, read = self._heap, self._position
        for agent, at in reversed(log.changed_at.items()):  # `log.since`, without the list
            if at <= read:
                break
            if (left := agent.free - need) >= 0 and not left & GUARD and hosts[agent.order]:
                heappush(heap, agent.rank)
        self._position = log.position
        ranks = self._sorted
        while True:
            if self._next < len(ranks) and not (heap and heap[0] <= ranks[self._next]):
                self._take_next()
            if not heap:
                return None
            rank = heap[0]
            agent = everyone[rank & ORDER]
            if rank == agent.rank and (left := agent.free - need) >= 0 and not left & GUARD:
                return rank
            heappop(heap)

    def _take_next(self) -> None:
        ranks, everyone, need = self._sorted, self._everyone, self._shape.need
        for position in range(self._next, len(ranks)):
            rank = ranks[position]
            agent = everyone[rank & ORDER]
            if rank == agent.rank and self._hosts[agent.order] and fits(agent.free, need):
                heappush(self._heap, rank)
                self._next = position + 1
                return
        self._next = len(ranks)


def ranking_for(
    books: Books, shape: Shape, zone: Zone, inside: Inside | None = None, among: AgentSet | None = None
) -> Ranking:
    """Of the whole zone, or of some of it. It is kept, and shared by all who ask."""
    by_value = zone.has_gpus and books.by_value
    if among is not None and among != zone.mask:
        return _ranking_among(books, shape, zone, inside, among)

    def make() -> Ranking:
        is_plain = not (by_value or shape.gpus or shape.prefer or zone.reserved)
        return BestFit(books, shape, zone) if is_plain else Ranking(books, shape, zone, None, inside)

    if not by_value:
        return books.fleet.noted(shape, (zone, inside), make)
    rankings = valuer_of(books).rankings
    return rankings.get((shape, zone, inside)) or rankings.setdefault((shape, zone, inside), make())


def _ranking_among(books: Books, shape: Shape, zone: Zone, inside: Inside | None, among: AgentSet) -> Ranking:
    """The parts that windows leave open shift with time, so only the latest few are kept."""
    valuer = valuer_of(books) if zone.has_gpus and books.by_value else None
    kept: dict[object, Ranking] = books.fleet.noted(shape, (_ranking_among, zone), dict)
    key = inside, among, valuer
    kept[key] = ranking = kept.pop(key, None) or Ranking(books, shape, zone, among, inside)
    if len(kept) > MOST_PARTS_KEPT:
        del kept[next(iter(kept))]
    return ranking


def _drawbacks(agent: Agent, shape: Shape) -> int:
    borrows = not fits(less(agent.free, sum(agent.unused.values())), shape.need)
    return (agent.preferences_missed(shape) << PREFER_SHIFT) + (borrows << BORROW_SHIFT)


def devices_for(books: Books, agent: Agent, group: Group) -> tuple[int, ...]:
    """Its task must fit. Fractions that cannot be evicted keep together, and leave other devices to be reclaimed."""
    shape = group.shape
    if not shape.gpus:
        return ()
    if agent.pinned and shape.gpus < UNIT and not group.job.preemptible:
        pinned = [free if number in agent.pinned else 0 for number, free in enumerate(agent.devices)]
        if shared := devices.tightest(pinned, shape.gpus):
            return shared
    if shape.gpus < UNIT and books.by_value and (choice := valuer_of(books).choice(agent, shape)):
        return (agent.devices.index(choice[1]),)
    return devices.tightest(agent.devices, shape.gpus) or ()
