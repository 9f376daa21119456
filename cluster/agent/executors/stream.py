"""The events on their way to one subscribed executor."""

import json
import os
import select
import socket
from collections import deque
from typing import Any

HEARTBEAT_SECONDS = 15
MOST_UNREAD_BYTES = 64 * 1024**2

Event = dict[str, Any]


def _record(event: Event) -> bytes:
    """One line of ASCII, for the clients that read by lines."""
    text = json.dumps(event, separators=(",", ":")).encode()
    return b"%d\n%s" % (len(text), text)


_HEARTBEAT = _record({"type": "HEARTBEAT"})


class Stream:
    """Any thread may `put` and `close` under the agent's lock; the connection's own thread does the waiting."""

    def __init__(self) -> None:
        self.is_open = True
        self._records = deque[bytes]()
        self._put_bytes = self._sent_bytes = 0
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)

    def put(self, event: Event) -> None:
        if self.is_open:
            self._records.append(record := _record(event))
            self._put_bytes += len(record)
            os.eventfd_write(self._bell, 1)

    def is_backed_up(self) -> bool:
        return self._put_bytes - self._sent_bytes > MOST_UNREAD_BYTES

    def close(self) -> None:
        """What it holds is still sent."""
        if self.is_open:
            self.is_open = False
            os.eventfd_write(self._bell, 1)

    def pour_into(self, connection: socket.socket) -> None:
        """Until either side closes it. Raises `OSError`, as when nobody reads."""
        waiting = select.poll()
        waiting.register(self._bell, select.POLLIN)
        waiting.register(connection, select.POLLRDHUP)
        while self.is_open or self._records:
            ready = dict(waiting.poll(HEARTBEAT_SECONDS * 1000))
            if connection.fileno() in ready:
                return
            if ready:
                os.eventfd_read(self._bell)
            burst = b"".join(self._records.popleft() for _ in range(len(self._records)))
            # Those who read by lines see a record only once the next one starts.
            connection.sendall(b"%x\r\n%s%s\r\n" % (len(burst) + len(_HEARTBEAT), burst, _HEARTBEAT))
            self._sent_bytes += len(burst)
        connection.sendall(b"0\r\n\r\n")

    def release(self) -> None:
        self.is_open = False
        os.close(self._bell)
