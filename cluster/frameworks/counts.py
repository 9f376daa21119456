"""Since this process started: frameworks' calls by their type, and the tasks refused at launch by their state."""

from collections import Counter
from collections.abc import Collection
from threading import Lock

_counts: Counter[str] = Counter()
_by_principal: Counter[str] = Counter()
_lock = Lock()


def count_call(kind: str, principal: str | None = None) -> None:
    with _lock:
        _counts[kind] += 1
        if principal:
            _by_principal[principal] += 1


def call_counts() -> dict[str, int]:
    with _lock:
        return dict(_counts)


def calls_of(principals: Collection[str]) -> dict[str, int]:
    """Give all that have a framework. The others are forgotten."""
    with _lock:
        for gone in _by_principal.keys() - principals:
            del _by_principal[gone]
        return {principal: _by_principal[principal] for principal in principals}
