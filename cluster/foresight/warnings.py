"""Telling whoever submits a job that it can never start."""

import time
from collections.abc import Sequence

from django.utils import timezone

from allocation.reasons.lasting import never_fits
from allocation.specs import JobSpec
from cluster.cycles.ledger import groups_of as groups_of
from cluster.cycles.reader import current_fleet
from cluster.workloads.models import Job

CPU_SECONDS = 0.25  # each new constraint is put to every agent, and a list may have thousands


def warnings_for(jobs: Sequence[Job]) -> dict[int, list[str]]:
    """By id, for the jobs that have any. Alike jobs are judged once. Call it outside a transaction."""
    groups, warnings = groups_of([job.pk for job in jobs]), {}
    judged: dict[object, list[str]] = {}
    with current_fleet() as books:
        books.prepare(timezone.now().timestamp())
        until = time.thread_time() + CPU_SECONDS
        for job in jobs:
            alike = job.role_name, job.gang, *map(id, groups[job.pk])
            if alike not in judged and time.thread_time() < until:
                reasons = never_fits(books, JobSpec(job.pk, tuple(groups[job.pk]), job.role_name, gang=job.gang))
                judged[alike] = [reason.message for reason in reasons]
            if judged.get(alike):
                warnings[job.pk] = judged[alike]
    return warnings
