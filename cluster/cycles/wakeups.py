"""Telling servers which agents or frameworks have news. A wake-up is only a hint: the database has the news."""

import json
import logging
import threading
import uuid
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction

from cluster.cycles.courier import Courier

if TYPE_CHECKING:
    from redis import Redis

logger = logging.getLogger(__name__)

Listener = Callable[[Collection[int]], None]

REDIS_TIMEOUT = 5
RETRY_AFTER = 1.0

_THIS_PROCESS = uuid.uuid4().hex


@cache
def redis_client(url: str) -> "Redis":
    from redis import Redis  # a tenth of a second that a server without Redis need not spend

    return Redis.from_url(
        url, socket_timeout=REDIS_TIMEOUT, socket_connect_timeout=REDIS_TIMEOUT, health_check_interval=30
    )


class Bell:
    """Wake-ups for one kind of row, by id."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._listeners: list[Listener] = []
        self._courier = Courier(f"wake-ups of {name}", self._publish)

    def ring(self, ids: Iterable[int]) -> None:
        """Once the current transaction has committed. Never blocks and never fails."""
        if woken := frozenset(ids):
            transaction.on_commit(partial(self._announce, woken))

    def listen(self, callback: Listener) -> Callable[[], None]:
        """Calls `callback` with ids, from any thread, until the function that is returned is called."""
        stopped = threading.Event()
        self._listeners.append(callback)
        if settings.REDIS_URL:
            threading.Thread(target=self._subscribe, args=(callback, stopped), name="wake-ups", daemon=True).start()

        def stop() -> None:
            if not stopped.is_set():
                stopped.set()
                self._listeners.remove(callback)

        return stop

    def _announce(self, ids: Collection[int]) -> None:
        for listener in tuple(self._listeners):
            _tell(listener, ids)
        if settings.REDIS_URL:
            self._courier.post(ids)

    def _channel(self, client: "Redis") -> str:
        """Channels span a Redis server's databases, which may belong to different clusters."""
        return f"evenhand.{client.get_connection_kwargs().get('db', 0)}.wakeups.{self._name}"

    def _publish(self, ids: set[int]) -> None:
        client = redis_client(settings.REDIS_URL)
        client.publish(self._channel(client), json.dumps([_THIS_PROCESS, list(ids)]))

    def _subscribe(self, callback: Listener, stopped: threading.Event) -> None:
        from redis import RedisError

        client = redis_client(settings.REDIS_URL)
        while not stopped.is_set():
            try:
                with client.pubsub(ignore_subscribe_messages=True) as subscription:
                    subscription.subscribe(self._channel(client))
                    while not stopped.is_set():
                        if message := subscription.get_message(timeout=1):
                            sender, ids = json.loads(message["data"])
                            if sender != _THIS_PROCESS:
                                _tell(callback, ids)
            except RedisError:
                stopped.wait(RETRY_AFTER)


def _tell(listener: Listener, ids: Collection[int]) -> None:
    try:
        listener(ids)
    except Exception:
        logger.exception("A wake-up could not be handed on")


AGENTS, FRAMEWORKS = Bell("agents"), Bell("frameworks")
wake_agents, wake_frameworks = AGENTS.ring, FRAMEWORKS.ring
