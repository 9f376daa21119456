"""Copying the books in two steps, so that they need stand still only for the first, which is short."""

from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from allocation.books import Books
from allocation.books.fleet import Fleet
from allocation.books.work import RUNNING, STOPPING, Group, Job, Run
from allocation.specs import NEVER, JobSpec, TaskKey

STEPS_BETWEEN_PAUSES = 200

Pause = Callable[[], None]
"""Called often during long work. It may wait, or raise to end the work."""


class Tasks(NamedTuple):
    """Of one group. The runs are the original's, so only what never changes in a run is read from them."""

    negated_waiting: list[int]
    runs: dict[int, Run]


class Likeness:
    """The books at one moment, without frameworks' offers, which are soon answered or taken back."""

    def __init__(self, books: Books) -> None:
        # The books know none of these, so whoever does fills them in.
        self.kill_times: dict[TaskKey, float] = {}  # of stopping tasks; without one, a task has all its grace left
        self.ending: set[TaskKey] = set()  # the stopping tasks that will not wait again
        self.restarting: set[int] = set()  # the jobs whose tasks wait again after their time limit
        self.by_value, self.configuration, self.memory = books.by_value, books.configuration, books.memory()
        self.agents = [agent.spec for agent in books.agents.values()]
        self.stopping = {run for agent in books.vacating for run in agent.runs if run.state is STOPPING}
        self.jobs: dict[int, tuple[JobSpec, list[Tasks]]] = {
            job.id: (job.spec, [Tasks(group.waiting.negated[:], group.runs.copy()) for group in job.groups])
            for job in books.jobs.values()
        }
        for claim in books.claims:  # the memory has them
            tasks = self.jobs[claim.group.job.id][1][claim.group.position]
            tasks.negated_waiting.append(-tasks.runs.pop(claim.number).number)

    def run_of(self, key: TaskKey) -> Run | None:
        job = self.jobs.get(key.job)
        return job[1][key.group].runs.get(key.number) if job else None


class Copy(Books):
    """Books that pause now and then, and can be put back as they were. No task in them ends by itself."""

    def __init__(self, likeness: Likeness, pause: Pause) -> None:
        self._pause, self._steps = pause, 0
        super().__init__(by_value=likeness.by_value)
        self.likeness = likeness
        self.newest_start = -NEVER  # of a task that can be evicted
        self.configure(likeness.configuration)
        for agent in likeness.agents:
            self.put_agent(agent)
            self._step()
        for job_id in likeness.jobs:
            self._tell_job(job_id, in_bulk=True)
        for agent_in_copy in self.agents.values():
            agent_in_copy.refresh()
        self.restore(likeness.memory)

    @property
    def fleet(self) -> Fleet:
        """Nearly every step of a cycle asks for it, so the engine needs no pauses of its own."""
        self._step()
        return self._fleet

    @fleet.setter
    def fleet(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def put_back(self, tasks: Set[TaskKey], jobs: Iterable[int]) -> None:
        """These tasks have moved, and these jobs were added, changed or removed."""
        likeness, retold = self.likeness, set(jobs)
        for claim in list(self.claims):
            self.requeue(claim)
        for job_id in sorted(retold):
            self.remove_job(job_id)
        moved = sorted(key for key in tasks if key.job not in retold)
        for key in moved:
            self.tasks_wait(key.job, key.group, [key.number])
        for job_id in {key.job for key in moved}:
            self._reset_last_start(self.jobs[job_id])
        for key in moved:
            if run := likeness.run_of(key):
                self._tell_run(key, run)
        self.configure(likeness.configuration)
        for job_id in sorted(retold & likeness.jobs.keys()):
            self._tell_job(job_id, in_bulk=False)
        for account in self.roles.accounts():
            account.turn, account.history, account.past = 0, None, 0
        for job in self.jobs.values():
            if job.borrowers:
                job.borrowers = set()
        self.restore(likeness.memory)

    def dismantle(self) -> None:
        """Its parts refer to each other, and the collector would stop every thread while it searched them all."""
        for agent in self.agents.values():
            agent.runs.clear()
            agent.zone.agents.clear()
            agent.zone.log.changed_at.clear()
            agent.zone.unused_log.changed_at.clear()
        for job in self.jobs.values():
            for group in job.groups:
                group.runs.clear()
            job.groups.clear()
            job.role.jobs.clear()
        for shape in (None, *self.shapes.values()):
            self._fleet.forget(shape)  # type: ignore[arg-type]
        if self.valuer:
            self.valuer.rankings.clear()
        vars(self).clear()

    def _step(self) -> None:
        self._steps += 1
        if not self._steps % STEPS_BETWEEN_PAUSES:
            self._pause()

    def _note_deadline(self, run: Run) -> None:
        pass

    def _tell_job(self, job_id: int, *, in_bulk: bool) -> None:
        spec, groups = self.likeness.jobs[job_id]
        self.put_job(spec)
        job, stopping = self.jobs[job_id], self.likeness.stopping
        for group, (negated_waiting, runs) in zip(job.groups, groups, strict=True):
            self._step()
            if negated_waiting:
                self.tasks_wait(job_id, group.position, [-negated for negated in negated_waiting])
            shape = group.shape
            is_plain = in_bulk and not (shape.gpus or shape.ports or group.spread or spec.launch)
            if runs and is_plain and (not stopping or stopping.isdisjoint(runs.values())):
                self._book_in_bulk(group, runs)
            else:
                for number, run in runs.items():
                    self._tell_run(TaskKey(job_id, group.position, number), run)
        if job.preemptible and any(runs for _, runs in groups):
            self.newest_start = max(self.newest_start, _last_start(groups))
        self._reset_last_start(job)

    def _reset_last_start(self, job: Job) -> None:
        job.last_start = max(job.spec.submitted_at, _last_start(self.likeness.jobs[job.id][1]))

    def _tell_run(self, key: TaskKey, run: Run) -> None:
        self.task_runs(key, run.agent.name, run.started_at, run.gpus, run.ports, run in self.likeness.stopping)

    def _book_in_bulk(self, group: Group, runs: dict[int, Run]) -> None:
        """What `book` does for each, five times as fast. It must come before the first `prepare`."""
        agents, job, need = self.agents, group.job, group.shape.need
        for number, original in runs.items():
            agent = agents[original.agent.name]
            run = group.runs[number] = Run(group, number, agent, (), original.started_at, RUNNING)
            agent.runs[run] = None
            agent.used += need
        for account in job.accounts:
            account.used += need * len(runs)
        for role in () if job.preemptible else (self.roles.root, *job.role.lineage):
            role.firm += need * len(runs)
        self._count_tasks(group, len(runs))
        self.queue.changed[job] = None


def _last_start(groups: list[Tasks]) -> float:
    return max([run.started_at for _, runs in groups for run in runs.values()], default=-NEVER)
