"""The books for whoever asks a question of them. They are apart from the leader's, so no question slows a cycle."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from django.db import connection, transaction
from django.utils import timezone

from allocation.books import Books
from cluster.cycles.background import repeated
from cluster.cycles.changes import configuration_change
from cluster.cycles.configuration import load_configuration
from cluster.cycles.ledger import Ledger
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.fleet.models import Agent

WARM_EVERY = 2.0

_ledgers: dict[str, Ledger] = {}
_lock = threading.RLock()
_lent: ContextVar[Books | None] = ContextVar("lent", default=None)  # inside `configuring`


@contextmanager
def current_books(pool: str = DEFAULT_POOL) -> Iterator[Books]:
    """The books as the database has them now. Change nothing in them, and keep nothing of them past the block.

    Inside a transaction they are loaded afresh, which is slow on a large cluster: what it has written may yet be
    rolled back, so the shared books must not see it.
    """
    if pool == DEFAULT_POOL and (books := _lent.get()):
        books.configure(load_configuration(pool, timezone.now()))
        yield books
        return
    if connection.in_atomic_block:
        yield _caught_up(Ledger(pool))
        return
    with _lock:
        if pool not in _ledgers:
            _ledgers[pool] = Ledger(pool)
        yield _caught_up(_ledgers[pool])


@contextmanager
def current_fleet(pool: str = DEFAULT_POOL) -> Iterator[Books]:
    """The same, but only the agents and the configuration are sure to be current, so new jobs are not waited for."""
    if not connection.in_atomic_block:
        with _lock:
            if (ledger := _ledgers.get(pool)) and _knows_the_fleet(ledger):
                yield ledger.books
                return
    with current_books(pool) as books:
        yield books


def _knows_the_fleet(ledger: Ledger) -> bool:
    known = ledger.position
    if known.epoch is None:
        return False
    pools = Pool.objects.filter(name=ledger.pool, revision__gte=known.revision)
    same = pools.filter(epoch=known.epoch, configuration_revision=known.configuration_revision)
    return same.exists() and not Agent.objects.filter(pool=ledger.pool, revision__gt=known.revision).exists()


@contextmanager
def configuring() -> Iterator[None]:
    """A `configuration_change` in which `current_books` is quick: it lends the shared books, under the configuration
    as the transaction has it. Change no agent, job or task in it. Other readers wait, so keep it short.
    """
    if connection.in_atomic_block:
        with configuration_change():
            yield
        return
    with current_books(), transaction.atomic():
        list(Pool.objects.select_for_update(no_key=True).values_list("name"))
        ledger = _ledgers[DEFAULT_POOL]
        lent = _lent.set(_caught_up(ledger))  # nothing is written yet, and nobody else can write now
        try:
            with configuration_change():
                yield
        finally:
            _lent.reset(lent)
            ledger.books.configure(ledger.configuration)


def kept_warm() -> AbstractContextManager[None]:
    """Catches up in the background, so that the first question after a busy hour does not have it all to read."""

    def follow() -> None:
        with current_books():
            pass

    return repeated(follow, "Reading the books", WARM_EVERY)


def _caught_up(ledger: Ledger) -> Books:
    ledger.catch_up(timezone.now())
    return ledger.books
