"""When a job's next task will start, found by playing on with every task running to its time limit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from allocation.amounts import counted
from allocation.books.work import KEPT, RUNNING, Job
from allocation.foresight.holders import hosts_of
from allocation.foresight.trial import OutOfTime, Trial
from allocation.reasons import Reason, reasons_for
from allocation.reasons.wording import from_now
from allocation.specs import NEVER

MOST_CYCLES = 1000  # services that restart at their time limits go on for ever


class Estimate(NamedTuple):
    at: float | None
    message: str
    not_before: float | None = None  # where playing was cut short


NEVER_FITS = Estimate(None, "No start can be given: waiting will not help while the agents and limits are as they are.")
TOO_LARGE = Estimate(None, "No start can be given: playing this cluster forward takes too long.")


def estimate_start(trial: Trial, job_id: int, reasons: Sequence[Reason], is_late: Callable[[], bool]) -> Estimate:
    """The trial must be at its beginning, and is spent afterwards."""
    job, now = trial.books.jobs[job_id], trial.began
    waiting, held_for, cycles = _waiting(job), job.hold.at if job.hold else NEVER, 0
    unplayed = now

    def has_started() -> bool:
        return any((run := job.groups[group].runs.get(number)) and run.state is RUNNING for group, number in waiting)

    def is_done() -> bool:
        nonlocal cycles, unplayed
        cycles, unplayed = cycles + 1, trial.next_event()
        return has_started() or cycles > MOST_CYCLES or is_late()

    try:
        trial.play(NEVER, is_done)
    except OutOfTime:
        if not has_started():
            return _cut_short(unplayed, held_for, now)
    if has_started():
        return Estimate(trial.now, _when(trial, job))
    if unplayed != NEVER:
        return _cut_short(unplayed, held_for, now)
    return Estimate(None, f"No start can be given: {_what_has_no_end(trial, job, reasons)}.")


def _waiting(job: Job) -> list[tuple[int, int]]:
    """Of each group, the task that is next and those for which room is being made."""
    firsts = [(group.position, -group.waiting.negated[-1]) for group in job.groups if group.waiting]
    return firsts + [(run.group.position, run.number) for run in job.runs(KEPT)]


def _when(trial: Trial, job: Job) -> str:
    it = (
        "Its next task"
        if any(trial.books.likeness.jobs[job.id][1][group.position].runs for group in job.groups)
        else "It"
    )
    if trial.now == trial.began:
        return f"{it} should start with the next cycle."
    terms = "if nothing else arrives"
    if trial.timed_out:
        terms += " and tasks run to their time limits; sooner if they end early"
    return f"{it} should start {from_now(trial.now, trial.began)}, {terms}."


def _cut_short(unplayed: float, held_for: float, now: float) -> Estimate:
    if held_for != NEVER:
        return Estimate(held_for, f"The room that is held for it should be free {from_now(held_for, now)}.")
    if unplayed - now < 1:
        return TOO_LARGE
    return Estimate(
        None,
        "No start can be given: playing this cluster further forward takes too long. Unless tasks end before their "
        f"time limits, it is not sooner than {from_now(unplayed, now)}.",
        unplayed,
    )


def _what_has_no_end(trial: Trial, job: Job, before: Sequence[Reason]) -> str:
    """Once all that has an end has ended."""
    reasons = reasons_for(trial.books, job.id, trial.now) or before
    codes = {reason.code for reason in reasons}
    if limit := next((reason for reason in reasons if reason.code == "limit"), None):
        return f"what fills the limit of {limit.role} has no time limit"
    if "no_room" in codes and (tasks := sum(len(agent.runs) for agent in hosts_of(trial.books, job))):
        have = "has" if tasks == 1 else "have"
        return f"{counted(tasks, 'task')} on the agents that could run it {have} no time limit"
    if "maintenance" in codes:
        return "the agents that could run it are out of service, with no end set"
    if "reserved" in codes:
        return "the room is promised to other roles, with no end set"
    return "nothing that has a known end makes room for it"
