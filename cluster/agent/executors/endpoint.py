"""The loopback port on which executors call their agent. Each connection carries one request, and has a thread."""

import json
import random
import socket
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Protocol

from cluster.agent.executors.calls import Call, Refused, read_call
from cluster.agent.executors.peers import uid_of
from cluster.agent.executors.stream import Stream

HOST = "127.0.0.1"
CALLS, STATE = "/api/v1/executor", "/state"
MOST_CALL_BYTES = 16 * 1024**2
SILENCE_SECONDS = 60
MOST_STRANGERS = 8
# Only root can listen on these, so nobody can take the agent's place while it restarts. No service is assigned them.
GUARDED_PORTS = (*range(914, 953), *range(954, 989))

_JSON = "application/json"


class Desk(Protocol):
    def knows(self, uid: int | None) -> bool: ...
    def state(self, uid: int | None) -> dict[str, Any]: ...
    def answer(self, call: Call, uid: int | None) -> Stream | None: ...
    def hang_up(self, stream: Stream) -> None: ...


class Endpoint:
    def __init__(self, desk: Desk, port: int | None = None) -> None:
        """Raises `OSError`."""
        self.desk = desk
        self._listener = _listen(port) if port else _listen_anywhere()
        self.port: int = self._listener.getsockname()[1]
        self._is_open = True
        self._strangers = threading.Semaphore(MOST_STRANGERS)
        threading.Thread(target=self._accept, name="executors", daemon=True).start()

    def close(self) -> None:
        self._is_open = False
        self._listener.shutdown(socket.SHUT_RDWR)  # which ends the wait for a connection

    def _accept(self) -> None:
        with self._listener:
            while self._is_open:
                try:
                    self._admit(*self._listener.accept())
                except (OSError, RuntimeError):  # closed, or out of descriptors or threads for now
                    time.sleep(0.1)

    def _admit(self, connection: socket.socket, peer: tuple[str, int]) -> None:
        uid = uid_of(peer, (HOST, self.port))
        is_stranger = not self.desk.knows(uid)
        if is_stranger and not self._strangers.acquire(blocking=False):
            connection.close()
        else:
            threading.Thread(target=self._serve, args=(connection, uid, is_stranger), daemon=True).start()

    def _serve(self, connection: socket.socket, uid: int | None, is_stranger: bool) -> None:
        try:
            with connection, suppress(OSError):
                _Request(connection, self.desk, uid)
        finally:
            if is_stranger:
                self._strangers.release()


def _listen(port: int) -> socket.socket:
    return socket.create_server((HOST, port), backlog=socket.SOMAXCONN)


def _listen_anywhere() -> socket.socket:
    for port in random.sample(GUARDED_PORTS, len(GUARDED_PORTS)):
        with suppress(OSError):
            return _listen(port)
    return _listen(0)


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = SILENCE_SECONDS
    disable_nagle_algorithm = True
    error_message_format, error_content_type = "%(message)s", "text/plain"

    def __init__(self, connection: socket.socket, desk: Desk, uid: int | None) -> None:
        self._desk, self._uid = desk, uid
        super().__init__(connection, (HOST, 0), None)  # type: ignore[arg-type]

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        try:
            self._route(self._body())
        except Refused as refusal:
            self._reply(refusal.status, str(refusal).encode(), {"Content-Type": "text/plain; charset=utf-8"})

    do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815 (the names that the base class looks for)

    def _route(self, body: bytes) -> None:
        path = self.path.partition("?")[0].rstrip("/")
        method = {CALLS: "POST", STATE: "GET"}.get(path)
        if method is None:
            raise Refused(HTTPStatus.NOT_FOUND, f"An agent answers only POST {CALLS} and GET {STATE}")
        if self.command != method:
            self._reply(HTTPStatus.METHOD_NOT_ALLOWED, f"Use {method}".encode(), {"Allow": method})
        elif path == STATE:
            self._reply(HTTPStatus.OK, json.dumps(self._desk.state(self._uid)).encode(), {"Content-Type": _JSON})
        else:
            self._check_media_types()
            if stream := self._desk.answer(read_call(body), self._uid):
                self._send_events(stream)
            else:
                self._reply(HTTPStatus.ACCEPTED, b"", {})

    def _check_media_types(self) -> None:
        if "Content-Type" not in self.headers:
            raise Refused(HTTPStatus.BAD_REQUEST, f"Send 'Content-Type: {_JSON}'")
        if self.headers.get_content_type() != _JSON:
            raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Only {_JSON} is spoken here")
        if not any(kind in self.headers.get("Accept", _JSON).lower() for kind in (_JSON, "application/*", "*/*")):
            raise Refused(HTTPStatus.NOT_ACCEPTABLE, f"Only {_JSON} is spoken here")

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(_length(self.headers.get("Content-Length", "0"), 10, MOST_CALL_BYTES))
        body = bytearray()
        while length := _length(self.rfile.readline(100).partition(b";")[0], 16, MOST_CALL_BYTES - len(body)):
            body += self.rfile.read(length + 2)[:length]
        self.rfile.readline(100)
        return bytes(body)

    def _send_events(self, stream: Stream) -> None:
        try:
            self._begin(HTTPStatus.OK, {"Content-Type": _JSON, "Transfer-Encoding": "chunked"})
            self.close_connection = True
            stream.pour_into(self.connection)
        finally:
            self._desk.hang_up(stream)

    def _reply(self, status: HTTPStatus, body: bytes, headers: dict[str, str]) -> None:
        """pymesos would lose the first call that it made on a connection which had since timed out."""
        self._begin(status, {**headers, "Content-Length": str(len(body)), "Connection": "close"})
        self.wfile.write(body)

    def _begin(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _length(written: str | bytes, base: int, most: int) -> int:
    try:
        length = int(written, base)
    except ValueError:
        length = -1
    if length < 0:
        raise Refused(HTTPStatus.BAD_REQUEST, "The body's length cannot be read")
    if length > most:
        raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A call is at most {MOST_CALL_BYTES:,} bytes")
    return length
