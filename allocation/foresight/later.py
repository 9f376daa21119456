"""What a window or reservation will do when it begins, to the jobs that there are now."""

from collections.abc import Sequence
from dataclasses import replace

from allocation.books.work import RUNNING
from allocation.foresight.effects import Effects, Outcome, effect_on, evictions_in
from allocation.foresight.trial import Stopped, Trial
from allocation.names import is_within
from allocation.plan import Stop
from allocation.specs import Configuration, ReservationSpec, StopCause


def at_windows(trial: Trial) -> dict[float, Effects]:
    """By when they open. Rule 18 needs no playing: whatever would run into a window goes, and its gang with it."""
    books, gone, effects = trial.books, set(trial.stops), dict[float, Effects]()
    windows = books.fleet.windows
    for opens in windows.times:
        at, stops = max(opens - books.policy.grace, trial.now), []
        for agent in windows.agents_at[opens]:
            for run in agent.runs:
                if run.state is RUNNING and run.deadline > opens and run.key not in gone:
                    keys = [key for member in run.with_its_gang() if (key := member.key) not in gone]
                    stops += [Stopped(Stop(key, StopCause.MAINTENANCE, opens), at) for key in keys]
                    gone.update(keys)
        effects[opens] = {job: replace(effect, later=True) for job, effect in evictions_in(trial, stops).items()}
    return effects


def bookings_awaited(trial: Trial, before: Configuration) -> list[ReservationSpec]:
    """The new reservations that have yet to begin, and whose roles still have jobs waiting."""
    books = trial.books
    books.queue.file_changes()
    waiting = {above.name for job in books.queue.waiting_jobs for above in job.role.lineage}
    coming = [spec for spec in books.configuration.reservations if spec.start > trial.now and spec.role in waiting]
    known = {_identity(spec) for spec in before.reservations} if coming else set()
    return [spec for spec in coming if _identity(spec) not in known]


def _identity(spec: ReservationSpec) -> object:
    return spec.role, spec.agent, spec.start, frozenset(spec.amounts.items())


def play_to_bookings(trial: Trial, bookings: Sequence[ReservationSpec]) -> Outcome:
    """What their roles have started by the time that the last has begun, and which borrowers have gone for it."""
    policy, settled = trial.books.policy, set(trial.starts)
    jobs = {job.id: job.spec for job in trial.books.jobs.values()}
    roles, stopped = {spec.role for spec in bookings}, set(trial.stops)
    begins = max(spec.start for spec in bookings)
    if trial.is_large:
        trial.skip_to(begins, {spec.agent for spec in bookings})
        trial.settle(begins)
    else:
        trial.play(begins + policy.min_runtime + policy.grace)
    times: dict[int, list[float]] = {}
    for key, at in trial.starts.items():
        if key not in settled and any(is_within(jobs[key.job].role, role) for role in roles):
            times.setdefault(key.job, []).append(at)
    starts = {job: effect_on(jobs[job], len(ats), min(ats)) for job, ats in times.items()}
    stops = (it for key, it in trial.stops.items() if key not in stopped and it.stop.cause is StopCause.RESERVATION)
    parts = starts, evictions_in(trial, stops)
    return Outcome(*({job: replace(effect, later=True) for job, effect in part.items()} for part in parts))
