"""Since this process started: frameworks' calls by their type, and the tasks refused at launch by their state."""

from collections import Counter
from threading import Lock

_counts: Counter[str] = Counter()
_lock = Lock()


def count_call(kind: str) -> None:
    with _lock:
        _counts[kind] += 1


def call_counts() -> dict[str, int]:
    with _lock:
        return dict(_counts)
