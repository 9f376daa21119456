"""Database work for async handlers, on a few threads however many requests wait."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import TypeVar

from django.db import close_old_connections, connections

from cluster.cycles.chores import Chore

T = TypeVar("T")


class Database:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, "gateway")

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._pool, _on_a_sound_connection, work)

    async def close(self) -> None:
        """Waits for the work in hand. A connection can be closed only by its own thread, so each gets one last job."""
        all_idle = Barrier(self._threads)

        def disconnect() -> None:
            all_idle.wait()
            connections.close_all()

        last_jobs = [asyncio.wrap_future(self._pool.submit(disconnect)) for _ in range(self._threads)]
        await asyncio.shield(asyncio.gather(*last_jobs))
        self._pool.shutdown()


def _on_a_sound_connection(work: Callable[[], T]) -> T:
    close_old_connections()
    return work()


async def repeat(name: str, chore: Callable[[], Awaitable[None]], seconds: float) -> None:
    """Until it is cancelled. A failure is logged, and the chore is tried again."""
    attempts = Chore(name)
    while True:
        with attempts.attempt():
            await chore()
        await asyncio.sleep(seconds)
