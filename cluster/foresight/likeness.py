"""A likeness of the books as they are, with what only the database knows of how tasks will end."""

from allocation.books import Books
from allocation.foresight.copying import Likeness
from allocation.specs import StopCause, TaskKey
from cluster.batches import batches
from cluster.moments import seconds_or
from cluster.workloads.models import CANCEL, UNFINISHED, Job, Restart, State, Task


def likeness_of(books: Books) -> Likeness:
    likeness = Likeness(books)
    timed = Job.objects.filter(state__in=UNFINISHED, time_limit__isnull=False).order_by()
    likeness.restarting.update(timed.exclude(restart=Restart.NEVER).values_list("id", flat=True))
    stopping = Task.objects.filter(state=State.RUNNING, kill_at__isnull=False).order_by()
    for ids in batches(sorted({run.group.job.id for run in likeness.stopping})):
        rows = stopping.filter(job__in=ids).values_list("job", "group", "index", "stop_cause", "kill_at")
        for job, group, index, cause, kill_at in rows:
            key = TaskKey(job, group, index)
            likeness.kill_times[key] = seconds_or(0, kill_at)
            if cause == CANCEL or (cause == StopCause.TIME_LIMIT and job not in likeness.restarting):
                likeness.ending.add(key)
    return likeness
