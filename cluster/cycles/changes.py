"""The transaction that every change to the books goes through."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import partial

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.cycles.nudges import nudge

_configuring = ContextVar("configuring", default=False)


@contextmanager
def change(pool: str = DEFAULT_POOL) -> Iterator[int]:
    """Yields the revision to write on each agent, job and task that is changed.

    The pool's row stays locked until the commit, so revisions become visible in order. Read what you will check
    inside the block.
    """
    with transaction.atomic():
        pools = Pool.objects.filter(name=pool)
        pools.update(revision=F("revision") + 1)
        revision, leader, lease_until = pools.values_list("revision", "leader", "lease_until").get()
        _nudge_on_commit(pool, leader, lease_until)
        yield revision


@contextmanager
def configuration_change() -> Iterator[None]:
    """For people, roles, quotas, reservations, windows and the policy, which every pool then reads afresh.

    Inside another it is only a savepoint, so many changes make one revision and one cycle.
    """
    with transaction.atomic():
        if not _configuring.get():
            Pool.objects.update(revision=F("revision") + 1, configuration_revision=F("revision") + 1)
            for pool, leader, lease_until in Pool.objects.values_list("name", "leader", "lease_until"):
                _nudge_on_commit(pool, leader, lease_until)
        outer = _configuring.set(True)
        try:
            yield
        finally:
            _configuring.reset(outer)


def _nudge_on_commit(pool: str, leader: str, lease_until: datetime | None) -> None:
    if lease_until and lease_until > timezone.now():  # nudges for a leader that has gone would only pile up
        transaction.on_commit(partial(nudge, pool, leader))
