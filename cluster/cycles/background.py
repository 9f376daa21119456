"""A chore with a thread of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import connection

from cluster.cycles.chores import Chore


@contextmanager
def repeated(work: Callable[[], None], title: str, every: float) -> Iterator[None]:
    """For as long as the block lasts."""
    stopped = threading.Event()

    def repeat() -> None:
        chore = Chore(title)
        while not stopped.wait(every):
            with chore.attempt():
                work()
        connection.close()

    thread = threading.Thread(target=repeat, name=title, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(timeout=1)
