"""The audit trail. A service writes its entry in the same transaction as its change."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from cluster.tenancy.models import AuditEntry, Door, User

SYSTEM = "evenhand"

Fields = Mapping[str, object]

_door = ContextVar("door", default=Door.SYSTEM)


@contextmanager
def through(door: Door) -> Iterator[None]:
    """Marks the entries that this thread writes meanwhile, so that no service need know who calls it."""
    previous = _door.set(door)
    try:
        yield
    finally:
        _door.reset(previous)


def record(
    by: User | str, action: str, subject: object, *, before: Fields | None = None, after: Fields | None = None
) -> None:
    AuditEntry.objects.create(
        actor=str(by), door=_door.get(), action=action, subject=str(subject)[:300], before=before, after=after
    )


def record_change(by: User | str, action: str, subject: object, before: Fields, after: Fields) -> None:
    """A repeat changes nothing, and so leaves no entry."""
    if before != after:
        record(by, action, subject, before=before, after=after)
