"""Runs that must end whether or not anybody waits."""

from collections.abc import Iterable
from heapq import heappop

from allocation.books.work import KEPT, RUNNING, Run
from allocation.moves import Moves
from allocation.specs import StopCause


def stop_what_must_end(moves: Moves) -> None:
    books = moves.books
    _stop_at_time_limits(moves)
    for opens in books.fleet.windows.times:
        if opens - books.policy.grace > moves.now:
            moves.wake(opens - books.policy.grace)
            break
        runs = (run for agent in books.fleet.windows.agents_at[opens] for run in agent.runs)
        _stop_whole(moves, (run for run in runs if run.deadline > opens), StopCause.MAINTENANCE)
    for agent in sorted(books.lost_devices, key=lambda agent: agent.order):
        on_missing = (run for run in agent.runs if agent.has_lost(run.gpus))
        _stop_whole(moves, on_missing, StopCause.SHRUNK)
    books.lost_devices.clear()
    for job in sorted(books.queue.broken_gangs, key=lambda job: job.id):
        moves.stop(job.runs(RUNNING), StopCause.GANG)
    books.queue.broken_gangs.clear()


def wake_at_next_time_limit(moves: Moves) -> None:
    if run := _next_to_time_out(moves):
        moves.wake(max(run.deadline, moves.now))


def _stop_at_time_limits(moves: Moves) -> None:
    while (run := _next_to_time_out(moves)) and run.deadline <= moves.now:
        moves.stop([run], StopCause.TIME_LIMIT)


def _next_to_time_out(moves: Moves) -> Run | None:
    deadlines = moves.books.deadlines
    while deadlines:
        at, key = deadlines[0]
        run = moves.books.run_of(key)
        if run and run.state is RUNNING and run.deadline == at:
            return run
        heappop(deadlines)
    return None


def _stop_whole(moves: Moves, runs: Iterable[Run], cause: StopCause) -> None:
    for run in sorted(runs, key=lambda run: run.key):
        if run.state is RUNNING:
            moves.stop(run.with_its_gang(), cause)
        elif run.state is KEPT and run in moves.books.claims:
            moves.books.drop_claim(run)
