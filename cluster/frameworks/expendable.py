"""Writes that need not wait for the disk, because to lose them only makes an event be sent again."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction


@contextmanager
def expendable_transaction() -> Iterator[None]:
    """It outlasts a crash of the server. A power cut may undo it, unless an ordinary commit has followed."""
    if connection.in_atomic_block:
        with transaction.atomic():
            yield
    elif connection.vendor == "postgresql":
        with transaction.atomic():
            _run("SET LOCAL synchronous_commit = off")
            yield
    else:
        _run("PRAGMA synchronous = NORMAL")
        try:
            with transaction.atomic():
                yield
        finally:
            _run("PRAGMA synchronous = FULL")


def _run(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement)
