"""Which processes are whose, for the threads that measure tasks."""

from collections.abc import Collection

from cluster.agent.attempt import Attempt
from cluster.agent.processes import Process, ProcessTable


class Census:
    """Each thread needs one of its own. It takes no lock, so a slow reading holds up no start."""

    def __init__(self) -> None:
        self._table = ProcessTable()

    def take(self, attempts: Collection[Attempt]) -> dict[Attempt, set[Process]]:
        if not attempts:
            return {}
        processes = self._table.snapshot(since=min(attempt.started() for attempt in attempts))
        return {attempt: attempt.members(processes) for attempt in attempts}
