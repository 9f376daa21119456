"""When each agent's next maintenance window opens."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import accumulate
from operator import or_

from allocation.books.agents import Agent
from allocation.specs import NEVER, Notice, WindowSpec


class Windows:
    def __init__(self, agents: Iterable[Agent], specs: Iterable[WindowSpec], now: float) -> None:
        starts: dict[str, float] = {}
        notices: dict[str, Notice] = {}
        for spec in sorted(specs, key=lambda spec: -spec.start):
            if spec.end > now or not spec.opens:
                notices.update(dict.fromkeys(spec.agents, Notice(spec.start, spec.end)))
            if spec.end > now and spec.opens:
                starts.update(dict.fromkeys(spec.agents, max(spec.start, now)))
        self.has_notices = bool(notices)
        self.agents_at: dict[float, list[Agent]] = {}
        for agent in agents:
            agent.window, agent.notice = starts.get(agent.name, NEVER), notices.get(agent.name)
            if agent.window != NEVER:
                self.agents_at.setdefault(agent.window, []).append(agent)
        self.times = sorted(self.agents_at)
        masks = (sum(1 << agent.order for agent in self.agents_at[at]) for at in reversed(self.times))
        self._from = [*accumulate(masks, or_, initial=0)][::-1]
        self.mask = self._from[0]

    def late_enough(self, test: Callable[[float], bool]) -> int:
        """The agents whose window passes a test, which any later window must then pass too."""
        return self._from[bisect_left(self.times, True, key=test)]
