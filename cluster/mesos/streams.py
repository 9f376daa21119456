"""What the streaming routes share: RecordIO over a response that stays open, and plain answers."""

import asyncio
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Self

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from cluster.gateway.wire import Refused, Request, Send
from cluster.mesos_json.loose import Json, to_bytes

HEARTBEAT_SECONDS = 15
UNREAD_SECONDS = 30
PIECE_BYTES = 64 * 1024
HEARTBEAT: Json = {"type": "HEARTBEAT"}

Headers = Mapping[str, str]


def records(events: Iterable[Json]) -> bytes:
    return b"".join(b"%d\n%b" % (len(record), record) for record in map(to_bytes, events))


def check_media(request: Request) -> None:
    """Mesos's checks of a v1 call's method and headers, and Django's of its host."""
    if request.scope["method"] != "POST":
        raise Refused(HTTPStatus.METHOD_NOT_ALLOWED, f"Expecting POST, not {request.scope['method']}")
    if not validate_host(split_domain_port(request.header(b"host"))[0], settings.ALLOWED_HOSTS):
        raise Refused(HTTPStatus.BAD_REQUEST, "The 'Host' header is not among EVENHAND_ALLOWED_HOSTS")
    check_media_types(request.header(b"content-type"), request.header(b"accept"))


def check_media_types(content_type: str, accept: str) -> None:
    sent = _media_type(content_type)
    if not sent:
        raise Refused(HTTPStatus.BAD_REQUEST, "Expecting 'Content-Type' to be present")
    if sent != "application/json":
        raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Expecting 'Content-Type' of application/json")
    accepted = {_media_type(entry) for entry in accept.split(",")}
    if accepted != {""} and not accepted & {"application/json", "application/*", "*/*"}:
        raise Refused(HTTPStatus.NOT_ACCEPTABLE, "Expecting 'Accept' to allow application/json")


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


async def answer_plainly(send: Send, status: HTTPStatus, text: str = "", headers: Headers | None = None) -> None:
    """It closes the connection: some clients would lose a call to one that has been dropped for being idle."""
    body = text.encode(errors="replace")
    fields = {"content-length": str(len(body)), "connection": "close", **(headers or {})}
    if body:
        fields |= {"content-type": "text/plain; charset=utf-8", "x-content-type-options": "nosniff"}
    if status == HTTPStatus.METHOD_NOT_ALLOWED:
        fields["allow"] = "POST"
    await _begin(send, status, fields)
    await send({"type": "http.response.body", "body": body})


async def _begin(send: Send, status: HTTPStatus, headers: Headers) -> None:
    encoded = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status.value, "headers": encoded})


class Stream:
    """Use it as `async with`, once the request's body has been read. It keeps no events: whoever sends, waits."""

    def __init__(self, request: Request, send: Send, headers: Headers | None = None) -> None:
        self.is_open = True
        self._request, self._send, self._headers = request, send, headers or {}
        self._woken = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._heartbeat_at = self._loop.time() + HEARTBEAT_SECONDS
        # ASGI has no way to drop a connection, and closing one waits until its client has read what was sent.
        self._transport: asyncio.Transport | None = getattr(getattr(send, "__self__", None), "transport", None)

    async def __aenter__(self) -> Self:
        self._notice_dead_peers()
        unbuffered = {"content-type": "application/json", "cache-control": "no-store", "x-accel-buffering": "no"}
        await _begin(self._send, HTTPStatus.OK, {**unbuffered, "connection": "close", **self._headers})
        self._watcher = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._write(b"", more=False)
        finally:
            self._watcher.cancel()

    async def send(self, events: Iterable[Json]) -> None:
        """A heartbeat follows them, since clients that read by lines see a record only once the next has begun."""
        if burst := records(events):
            await self._write_all(burst + records([HEARTBEAT]))

    async def wait(self, seconds: float | None = None) -> None:
        """Until it is woken or closed, or the seconds have passed. Heartbeats are sent meanwhile."""
        deadline = float("inf") if seconds is None else self._loop.time() + seconds
        while self.is_open and not self._woken.is_set() and self._loop.time() < deadline:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(deadline, self._heartbeat_at)):
                    await self._woken.wait()
            if self._loop.time() >= self._heartbeat_at:
                await self._write_all(records([HEARTBEAT]))
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    async def _write_all(self, content: bytes) -> None:
        for start in range(0, len(content), PIECE_BYTES):
            await self._write(content[start : start + PIECE_BYTES])
        self._heartbeat_at = self._loop.time() + HEARTBEAT_SECONDS

    async def _write(self, piece: bytes, *, more: bool = True) -> None:
        if not self.is_open:
            return
        try:
            async with asyncio.timeout(UNREAD_SECONDS):
                await self._send({"type": "http.response.body", "body": piece, "more_body": more})
        except (TimeoutError, OSError):
            self.is_open = False
            if self._transport:
                self._transport.abort()
                await self._watcher

    async def _watch(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self.is_open = False
        self.wake()

    def _notice_dead_peers(self) -> None:
        """A client whose machine has died sends no goodbye, and TCP alone would keep trying for 15 minutes."""
        if self._transport and hasattr(socket, "TCP_USER_TIMEOUT"):
            with suppress(OSError, AttributeError):  # it has gone already
                connection = self._transport.get_extra_info("socket")
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 2 * UNREAD_SECONDS * 1000)
