"""How many agents lack an amount. Counted once for all the jobs that are asked about before anything changes."""

from bisect import bisect_left

from allocation.amounts import UNIT
from allocation.books.agents import Agent
from allocation.books.fleet import AgentSet, Fleet
from allocation.vectors import FIELD, GPUS_SHIFT


class Census:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._position = fleet, -1
        self._free: dict[tuple[AgentSet, int], list[int]] = {}
        self._with_offers: list[Agent] | None = None

    def lacking(self, agents: AgentSet, shift: int, amount: int) -> int:
        return bisect_left(self._sorted(agents, shift), amount)

    def most_free(self, agents: AgentSet, shift: int) -> int:
        return self._sorted(agents, shift)[-1]

    def with_offers(self) -> list[Agent]:
        self._catch_up()
        if self._with_offers is None:
            self._with_offers = [agent for agent in self._fleet.agents if agent.offered]
        return self._with_offers

    def _catch_up(self) -> None:
        if self._position != self._fleet.journal.position:
            self._position, self._free, self._with_offers = self._fleet.journal.position, {}, None

    def _sorted(self, agents: AgentSet, shift: int) -> list[int]:
        self._catch_up()
        if (agents, shift) not in self._free:
            self._free[agents, shift] = sorted(most_for_one(agent, shift) for agent in self._fleet.agents_in(agents))
        return self._free[agents, shift]


def most_for_one(agent: Agent, shift: int) -> int:
    """That one task could have there."""
    if shift == GPUS_SHIFT:
        return agent.devices.count(UNIT) * UNIT or max(agent.devices, default=0)
    return agent.free >> shift & FIELD
