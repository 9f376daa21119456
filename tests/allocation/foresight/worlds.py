"""Books in the middle of a history, and a plain way to carry one on that shares no code with a trial."""

import random
from collections import Counter
from dataclasses import replace

from allocation.books.work import RUNNING, STOPPING
from allocation.cycle import run_cycle
from allocation.documents.scenarios import Scenario
from allocation.errors import BadInput
from allocation.simulation.simulator import simulate
from allocation.specs import StopCause
from tests.allocation.copies import afresh
from tests.allocation.strategies import scenario


def books_at(at, *jobs, agents=({"name": "n", "resources": "cpus:4"},), **more):
    """Jobs have their places as ids."""
    seen = []
    written = {"agents": list(agents), "jobs": list(jobs), "until": at, **more}
    simulate(Scenario.parse(written), clock=lambda: 0, observe=lambda books, _: seen.append(books))
    return afresh(seen[-1])


def random_books(seed):
    """With the time and the dice."""
    chance = random.Random(seed)
    while True:
        written, at = scenario(chance.choice), chance.choice([0, 5, 30, 75, 130, 420])
        try:
            return books_at(at, *written.pop("jobs"), **written), at, chance
        except BadInput:  # its reservations did not fit
            continue


def without_deadlines(books, now, span):
    """The same, with the tasks that would reach their time limits within the span gone."""
    for job in list(books.jobs.values()):
        if job.time_limit <= span or any(run.deadline <= now + span for run in job.runs()):
            books.remove_job(job.id)
    return afresh(books)


def submit(books, spec, now, job_id):
    books.put_job(replace(spec, id=job_id, submitted_at=now))
    for position, group in enumerate(spec.groups):
        books.tasks_wait(job_id, position, range(group.count))


def carry_on(books, now, until, grace=None):
    """By job: the tasks that have started and still run, and those that ran at first and were evicted."""
    runs = [run for job in books.jobs.values() for run in job.runs()]
    ran = {run.key for run in runs if run.state is RUNNING}
    gone_at = now + (books.policy.grace if grace is None else grace)
    leaving = {run.key: gone_at for run in runs if run.state is STOPPING}
    started, evicted = set(), set()
    while now <= until or leaving:
        for key in sorted(key for key, at in leaving.items() if at <= now):
            books.tasks_wait(key.job, key.group, [key.number])
            del leaving[key]
        plan = run_cycle(books, now)
        started |= {start.task for start in plan.starts}
        for stop in plan.stops:
            assert stop.cause is not StopCause.TIME_LIMIT
            started.discard(stop.task)
            evicted.add(stop.task)
            leaving[stop.task] = stop.kill_at
        now = min([plan.wake_at, *leaving.values()])
    return Counter(key.job for key in started), Counter(key.job for key in evicted & ran)
