"""Trying something on a copy of the books: change it, let time pass, look, and undo."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from allocation.books.work import KEPT, RUNNING, Run
from allocation.cycle import run_cycle
from allocation.foresight.copying import Copy, paced
from allocation.plan import Plan, Stop
from allocation.specs import NEVER, Configuration, JobSpec, TaskKey

MOST_CYCLES_TO_SETTLE = 200
MOST_AGENTS_THROUGH_CALENDAR = 2000  # whenever a window or reservation begins or ends, all are ranked afresh
MOST_TIMED_OUT = 4000  # tasks; playing stops short of more
EXACT_CYCLES = 100  # after so many, what ends at about the same time ends together
ABOUT = 0.02  # of the time played so far


class OutOfTime(Exception):
    """What a pause raises to end the work. The trial can then be read, but neither played on nor undone."""


class Stopped(NamedTuple):
    stop: Stop
    at: float


class Trial:
    """Nothing arrives in it but what it is given, and a victim takes all of its grace."""

    def __init__(self, books: Copy, now: float) -> None:
        self.books, self.began, self._likeness = books, now, books.likeness
        self._begin()

    def _begin(self) -> None:
        self.now = self._wake_at = self.began
        self.starts: dict[TaskKey, float] = {}  # the latest of each task
        self.stops: dict[TaskKey, Stopped] = {}  # the first of each task
        self.timed_out = 0
        self._newest_start = self.books.newest_start
        self._deadlines: list[tuple[float, int, int, int]] | None = None  # once tasks end at their time limits
        times, gone_at = self._likeness.kill_times, self.began + self.books.policy.grace
        self._leaving = sorted(
            (max(times.get(run.key, gone_at), self.began), run.key) for run in self._likeness.stopping
        )

    def undo(self) -> None:
        self.books.put_back()
        self._begin()

    def configure(self, configuration: Configuration) -> None:
        self.books.configure(configuration)

    def submit(self, spec: JobSpec) -> int:
        """As the youngest job. Returns the id that it is given."""
        job_id = max(max(self._likeness.jobs, default=0), max(self.books.edited, default=0)) + 1
        self.books.edited.add(job_id)
        self.books.put_job(replace(spec, id=job_id, submitted_at=self.now))
        for position, group in enumerate(spec.groups):
            self.books.tasks_wait(job_id, position, range(group.count))
        return job_id

    def amend(self, spec: JobSpec) -> None:
        self.books.edited.add(spec.id)
        self.books.put_job(spec)

    def withdraw(self, job_id: int) -> None:
        self.books.edited.add(job_id)
        self.books.remove_job(job_id)

    def settle(self, until: float | None = None) -> bool:
        """Until no task is stopping, and none is safe only because it is young; or until a time, and then the former.

        No task ends by itself meanwhile. False if it was cut short.
        """
        for _ in range(MOST_CYCLES_TO_SETTLE):
            self._cycle()
            if not self._leaving and self._wake_at > (self.quiet_at if until is None else until):
                return True
            self.now = self.next_event()
        return False

    @property
    def is_large(self) -> bool:
        """Too large to be played through the calendar."""
        return len(self.books.agents) > MOST_AGENTS_THROUGH_CALENDAR

    def skip_to(self, at: float, agents: Iterable[str]) -> None:
        """As if all stood still till then, but for the tasks on these agents that reach their time limits."""
        self.now = self._wake_at = at
        for agent in filter(None, map(self.books.agents.get, agents)):
            for run in [run for run in agent.runs if run.state is RUNNING and run.deadline <= at]:
                self._end(run, for_good=True)

    @property
    def quiet_at(self) -> float:
        return max(self.now, self._newest_start + self.books.policy.min_runtime)

    def play(self, until: float, is_done: Callable[[], bool] = lambda: False) -> None:
        """With every task running to its time limit, or else for ever. It ends early if nothing more would happen."""
        if self._deadlines is None:
            jobs = (job for job in paced(self.books, self.books.jobs.values()) if job.time_limit != NEVER)
            self._deadlines = [
                (run.started_at + job.time_limit, job.id, group.position, number)
                for job in jobs
                for group in job.groups
                for number, run in group.runs.items()
            ]
            heapify(self._deadlines)
        cycles = 0
        while not is_done() and (at := self.next_event()) <= until and at != NEVER:
            cycles += 1
            soonest = self.now + max((self.now - self.began) * ABOUT, 1) if cycles > EXACT_CYCLES else self.now
            at = max(self.now, min(max(at, soonest), until))
            if self._due_by(at, MOST_TIMED_OUT - self.timed_out):
                return
            self.now = at
            self._cycle()

    def next_event(self) -> float:
        deadlines = self._deadlines or []
        while deadlines and not self._timing_out(*deadlines[0]):
            heappop(deadlines)
        return min(self._wake_at, *(events[0][0] if events else NEVER for events in (self._leaving, deadlines)))

    def _due_by(self, at: float, more_than: float) -> bool:
        """Whether so many deadlines have come by then. A heap has them at its top."""
        deadlines, due, to_see = self._deadlines or [], 0, [0]
        while to_see and due <= more_than:
            if (place := to_see.pop()) < len(deadlines) and deadlines[place][0] <= at:
                due += 1
                to_see += (2 * place + 1, 2 * place + 2)
        return due > more_than

    def _timing_out(self, at: float, job: int, group: int, number: int) -> Run | None:
        run = self.books.run_of(TaskKey(job, group, number))
        return run if run and run.state is RUNNING and run.deadline == at else None

    def _cycle(self) -> None:
        self.books.pause()
        self._end_what_is_due()
        self._note(run_cycle(self.books, self.now))

    def _note(self, plan: Plan) -> None:
        books, now = self.books, self.now
        self._wake_at = plan.wake_at
        for start in plan.starts:
            job = books.jobs[start.task.job]
            self.starts[start.task] = now
            self.books.moved.add(start.task)
            if job.preemptible:
                self._newest_start = max(self._newest_start, now)
            if self._deadlines is not None and job.time_limit != NEVER:
                heappush(self._deadlines, (now + job.time_limit, *start.task))
        for stop in plan.stops:
            self.stops.setdefault(stop.task, Stopped(stop, now))
            self.books.moved.add(stop.task)
            heappush(self._leaving, (stop.kill_at, stop.task))

    def _end_what_is_due(self) -> None:
        likeness = self._likeness
        while self._deadlines and self._deadlines[0][0] <= self.now:
            if run := self._timing_out(*heappop(self._deadlines)):
                self.timed_out += 1
                self._end(run, for_good=run.key.job not in likeness.restarting)
        while self._leaving and self._leaving[0][0] <= self.now:
            key = heappop(self._leaving)[1]
            if (run := self.books.run_of(key)) and run.state is not KEPT:
                self._end(run, for_good=key in likeness.ending or bool(run.group.job.spec.launch))

    def _end(self, run: Run, *, for_good: bool) -> None:
        key = run.key
        self.books.moved.add(key)
        if not for_good:
            self.books.tasks_wait(key.job, key.group, [key.number])
            return
        self.books.task_done(key)
        if not any(group.runs or group.waiting for group in run.group.job.groups):
            self.withdraw(key.job)
