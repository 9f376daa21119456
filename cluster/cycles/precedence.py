"""Cycles go first. Threads share one interpreter, so long work beside a cycle would halve its speed, or worse."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_changed = threading.Condition()
_cycles = 0


@contextmanager
def cycle_under_way() -> Iterator[None]:
    global _cycles
    with _changed:
        _cycles += 1
    try:
        yield
    finally:
        with _changed:
            _cycles -= 1
            _changed.notify_all()


def give_way(longest: float) -> None:
    """Returns once no cycle is under way in this process, or after so many seconds."""
    if _cycles:
        with _changed:
            _changed.wait_for(lambda: not _cycles, longest)
