"""Cancelling jobs."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Count, QuerySet
from django.utils import timezone

from cluster.batches import batches
from cluster.cycles.changes import change
from cluster.cycles.services import current_policy
from cluster.lookups import some_of
from cluster.tenancy import audit
from cluster.tenancy.models import User
from cluster.tenancy.permissions import require_cancel
from cluster.workloads import lifecycle
from cluster.workloads.models import UNFINISHED, Job, Task


def cancel_job(job: Job, *, by: User) -> Job:
    """Waiting tasks end at once. Running ones get SIGTERM, and end when their agent says that they have gone."""
    cancel_jobs([job], by=by)
    job.refresh_from_db()
    return job


def cancel_jobs(jobs: Sequence[Job], *, by: User) -> int:
    """As one change in each pool, and only if all may be. Returns how many had neither ended nor been cancelled."""
    for job in jobs:
        require_cancel(by, job)
    cancelled = 0
    for pool in sorted({job.pool_id for job in jobs}):
        ids = [job.pk for job in jobs if job.pool_id == pool]
        if any(_cancellable(some).exists() for some in batches(ids)):
            with change(pool) as revision:
                names = {id: name for some in batches(ids) for id, name in _cancellable(some).values_list("id", "name")}
                _audit(names, by)
                lifecycle.cancel_jobs(names, current_policy().grace, revision, timezone.now())
            cancelled += len(names)
    return cancelled


def _cancellable(ids: list[int]) -> QuerySet[Job]:
    return Job.objects.filter(pk__in=ids, state__in=UNFINISHED, cancelled_at=None)


def _audit(names: dict[int, str], by: User) -> None:
    tasks: Counter[str] = Counter()
    for ids in batches(names):
        tasks.update(dict(Task.objects.filter(job__in=ids).order_by().values_list("state").annotate(Count("id"))))
    if names:
        ids = sorted(names)
        subject = f"job {ids[0]}" if len(ids) == 1 else f"{len(ids):,} jobs ({some_of(ids, 20)})"
        before = {"name": some_of(list(names.values())), **{state.value: tasks[state] for state in UNFINISHED}}
        audit.record(by, "job.cancel", subject, before=before)
