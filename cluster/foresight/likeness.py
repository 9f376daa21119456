"""A likeness of the books as they are, with what only the database knows of how tasks will end."""

from allocation.books import Books
from allocation.foresight.copying import Likeness
from allocation.specs import StopCause, TaskKey
from cluster.batches import batches
from cluster.workloads.models import CANCEL, UNFINISHED, Job, Restart, State, Task


def likeness_of(books: Books) -> Likeness:
    likeness = Likeness(books)
    timed = Job.objects.filter(state__in=UNFINISHED, time_limit__isnull=False).order_by()
    likeness.restarting.update(timed.exclude(restart=Restart.NEVER).values_list("id", flat=True))
    stopping = Task.objects.filter(state=State.RUNNING, stop_cause__in=(CANCEL, StopCause.TIME_LIMIT)).order_by()
    for ids in batches(sorted({run.group.job.id for run in likeness.stopping})):
        for job, group, index, cause in stopping.filter(job__in=ids).values_list("job", "group", "index", "stop_cause"):
            if cause == CANCEL or job not in likeness.restarting:
                likeness.ending.add(TaskKey(job, group, index))
    return likeness
