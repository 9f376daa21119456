"""Putting ended attempts on the account."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from django.db.models import F
from django.db.models.functions import Coalesce

from cluster.accounting.models import Run
from cluster.batches import batches
from cluster.workloads.models import Attempt, Outcome, Task

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)


def milliseconds(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND


def record_runs(attempts: Iterable[Attempt]) -> None:
    """Call it in the transaction that ends them, before their tasks are queued again."""
    for batch in batches(attempts):
        tasks = Task.objects.filter(id__in=[attempt.task_id for attempt in batch], job__groups__position=F("group"))
        queued = Coalesce("requeued_at", "job__submitted_at")
        columns = ("id", "job_id", "job__role_name", "job__owner__username", "job__groups__shape_id")
        facts = {id: rest for id, *rest in tasks.order_by().values_list(*columns, queued)}
        Run.objects.bulk_create(_run(attempt, *facts[attempt.task_id]) for attempt in batch)


def _run(attempt: Attempt, job: int, role: str, owner: str, shape: int, queued_at: datetime) -> Run:
    started = milliseconds(attempt.started_at)
    return Run(
        job=job,
        role=role,
        owner=owner,
        shape_id=shape,
        started=started,
        ended=milliseconds(attempt.ended_at),
        waited=max(0, started - milliseconds(queued_at)),
        evicted=attempt.outcome == Outcome.EVICTED,
    )
