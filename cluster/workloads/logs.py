"""Tasks' output. It is kept in the database, so that servers share no disk."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import BigIntegerField, ExpressionWrapper, F, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Length
from django.utils import timezone

from cluster.agent.protocol import MOST_LOG_BYTES
from cluster.workloads.models import LogChunk, Task

CHUNK_BYTES = 256 * 1024
CHUNKS_A_QUERY = 32
RECENT_ATTEMPTS = 100  # of a task, which may restart for ever
EXPIRED = b"[evenhand: this task ended too long ago for its log to be kept]\n"

AttemptKey = tuple[int, int]
"""A task's id and an attempt's number."""


class Piece(NamedTuple):
    task: int
    attempt: int
    offset: int
    content: bytes


def append_logs(pieces: Iterable[Piece]) -> dict[AttemptKey, int]:
    """Returns each log's length. Skips what is already stored, would leave a gap, or is past `MOST_LOG_BYTES`.

    If two calls race to add the same bytes, one raises `IntegrityError` and can be repeated.
    """
    pieces = list(pieces)
    lengths = log_lengths({(piece.task, piece.attempt) for piece in pieces})
    chunks = []
    for task, attempt, offset, content in pieces:
        stored = lengths[task, attempt]
        if offset <= stored:
            new = content[stored - offset : MOST_LOG_BYTES - offset]
            for start in range(0, len(new), CHUNK_BYTES):
                part = new[start : start + CHUNK_BYTES]
                chunks.append(LogChunk(task_id=task, attempt=attempt, offset=stored + start, content=part))
            lengths[task, attempt] += len(new)
    LogChunk.objects.bulk_create(chunks)
    return lengths


def drop_old_logs(ended: Iterable[AttemptKey]) -> None:
    for task, attempt in ended:
        if attempt > RECENT_ATTEMPTS:
            LogChunk.objects.filter(task=task, attempt__lte=attempt - RECENT_ATTEMPTS).delete()


def expire_logs(now: datetime) -> None:
    """A task at a time, since a log may be large and SQLite has one writer."""
    old = LogChunk.objects.filter(task__ended_at__lt=_kept_since(now), offset=0)
    for task in set(old.values_list("task", flat=True)):
        LogChunk.objects.filter(task=task).delete()


def _kept_since(now: datetime) -> datetime:
    return now - timedelta(seconds=settings.KEEP_LOGS)


def log_lengths(attempts: Collection[AttemptKey]) -> dict[AttemptKey, int]:
    """One query, which reads only the last chunk of each log, however many it has."""
    lengths = dict.fromkeys(attempts, 0)
    begun = LogChunk.objects.filter(
        task__in={task for task, _ in attempts}, attempt__in={number for _, number in attempts}, offset=0
    )
    same_log = LogChunk.objects.filter(task=OuterRef("task"), attempt=OuterRef("attempt"))
    for task, attempt, length in begun.values_list("task_id", "attempt", Subquery(_last_end(same_log))):
        if (task, attempt) in lengths:
            lengths[task, attempt] = length
    return lengths


def read_log(task: Task, attempt: int | None = None, offset: int = 0) -> Iterator[bytes]:
    """The bytes from `offset` on, of the latest attempt unless one is named. Holds little of them at a time."""
    chunks = _chunks_of(task, attempt)
    start = chunks.filter(offset__lte=offset).aggregate(start=Max("offset"))["start"]
    if start is None and offset == 0 and task.ended_at and task.ended_at < _kept_since(timezone.now()):
        yield EXPIRED
    while start is not None:
        rows = list(
            chunks.filter(offset__gte=start).order_by("offset").values_list("offset", "content")[:CHUNKS_A_QUERY]
        )
        for at, content in rows:
            if wanted := bytes(content[max(offset - at, 0) :]):
                yield wanted
        start = rows[-1][0] + 1 if len(rows) == CHUNKS_A_QUERY else None


def log_length(task: Task, attempt: int | None = None) -> int:
    return next(iter(_last_end(_chunks_of(task, attempt))), 0)


def _chunks_of(task: Task, attempt: int | None) -> QuerySet[LogChunk]:
    return LogChunk.objects.filter(task=task, attempt=task.attempt if attempt is None else attempt)


def _last_end(chunks: QuerySet[LogChunk]) -> QuerySet[LogChunk, int]:
    end = ExpressionWrapper(F("offset") + Length("content"), BigIntegerField())
    return chunks.order_by("-offset").values_list(end, flat=True)[:1]
