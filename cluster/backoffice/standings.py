"""What the admin's pages ask of the books."""

from django.utils import timezone

from allocation.amounts import Amounts
from allocation.reasons import reasons_for
from allocation.standing import allocated_on, role_standings
from cluster.cycles.reader import current_books


def cluster_totals() -> Amounts:
    with current_books() as books:
        return books.layout.unpack(books.totals)


def held_by_role() -> dict[str, Amounts]:
    with current_books() as books:
        return {name: dict(standing.allocated) for name, standing in role_standings(books).items()}


def held_on(agent: str) -> Amounts:
    with current_books() as books:
        return dict(allocated_on(books, agent))


def why_waiting(job_id: int) -> list[str]:
    with current_books() as books:
        return [reason.message for reason in reasons_for(books, job_id, timezone.now().timestamp())]
