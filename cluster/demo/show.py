"""What the demo plays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from allocation.documents.scenarios import Scenario
from cluster.demo.framework import Trade


class Cue(NamedTuple):
    at: float  # in the scenario's seconds
    act: Callable[[], object]


@dataclass(frozen=True, slots=True)
class Show:
    """A scenario, played at the speed of the clock."""

    scenario: Scenario
    began: float  # when its second 0 was, in seconds since 1970
    past: float = 0  # how much of it is history, which the simulator makes up
    sequels: Iterable[Iterator[Cue]] = ()  # what happens besides, each in order of time and perhaps endless
    frameworks: Sequence[Trade] = ()

    def time_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(self.began + seconds, UTC)
