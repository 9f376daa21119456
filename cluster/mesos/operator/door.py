"""The operator API's SUBSCRIBE. An open stream costs no thread; every other call is passed on to Django."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from allocation.errors import BadInput
from cluster.gateway.database import Database
from cluster.gateway.wire import Refused, Request, Scope, Send
from cluster.mesos.failures import FAILURES, PAUSE_SECONDS, failure_of
from cluster.mesos.operator.calls import Caller, log_in
from cluster.mesos.operator.events import Follower, latest_revision
from cluster.mesos.operator.v1 import Envelope
from cluster.mesos.streams import Stream, answer_plainly, check_media
from cluster.mesos_json.loose import Json, read_json

LOOK_EVERY = 0.25
LOOKS_A_LOGIN = 20
MOST_STREAMS = 50
"""Each keeps a note of every running task."""
LONGEST_SUBSCRIBE = 4096
LONGEST_CHUNKED = 2**20

_PATH = re.compile(r"(/master)?/api/v1(/.*)?", re.DOTALL)


class OperatorDoor:
    def __init__(self, django: Callable[..., Awaitable[None]]) -> None:
        self._django = django
        self._database = Database(1)
        self._streams: set[Stream] = set()
        self._is_stopping = False

    def takes(self, scope: Scope) -> bool:
        if scope["type"] != "http" or scope["method"] != "POST" or not _PATH.fullmatch(scope["path"]):
            return False
        return int(dict(scope["headers"]).get(b"content-length", 0)) <= LONGEST_SUBSCRIBE

    async def serve(self, request: Request, send: Send) -> None:
        try:
            body = await request.read(LONGEST_CHUNKED)
        except Refused as refusal:
            await answer_plainly(send, *failure_of(refusal))
            return
        if _is_subscribe(body):
            await self._subscribe(request, send)
        else:
            await self._pass_on(request.scope, body, send)

    def release(self) -> None:
        self._is_stopping = True

    async def close(self) -> None:
        self.release()
        await self._database.close()

    async def _pass_on(self, scope: Scope, body: bytes, send: Send) -> None:
        async def receive() -> Mapping[str, Any]:
            return {"type": "http.request", "body": body}

        headers = [pair for pair in scope["headers"] if pair[0] not in (b"content-length", b"transfer-encoding")]
        await self._django({**scope, "headers": [*headers, (b"content-length", b"%d" % len(body))]}, receive, send)

    async def _subscribe(self, request: Request, send: Send) -> None:
        login = partial(
            log_in, request.header(b"authorization"), request.address(), from_a_page=bool(request.header(b"origin"))
        )
        stream = Stream(request, send)
        try:
            check_media(request)
            caller = await self._database.run(login)
            if self._is_stopping or len(self._streams) >= MOST_STREAMS:
                raise Refused(
                    HTTPStatus.SERVICE_UNAVAILABLE, f"The server is stopping, or has {MOST_STREAMS} subscribers"
                )
            self._streams.add(stream)
            follower = Follower()
            greeting = [await self._database.run(partial(follower.begin, caller.user))]
        except FAILURES as error:
            self._streams.discard(stream)
            await asyncio.sleep(PAUSE_SECONDS)
            await answer_plainly(send, *failure_of(error))
            return
        try:
            async with stream:
                await stream.send([greeting.pop()])  # it may be very large, and is not kept
                with suppress(*FAILURES):  # the client subscribes again, and is told why or gets the state afresh
                    await self._pump(stream, follower, caller, login)
        finally:
            self._streams.discard(stream)

    async def _pump(self, stream: Stream, follower: Follower, caller: Caller, login: Callable[[], Caller]) -> None:
        """The login is checked again and again, so that a stream does not outlive its token."""

        def look() -> list[Json]:
            return [] if latest_revision() == follower.revision else follower.news(caller.user)

        looks = 0
        while stream.is_open and not self._is_stopping:
            await stream.wait(LOOK_EVERY)
            if (looks := looks + 1) % LOOKS_A_LOGIN == 0:
                caller = await self._database.run(login)
            await stream.send(await self._database.run(look))


def _is_subscribe(body: bytes) -> bool:
    try:
        return b"SUBSCRIBE" in body and Envelope.parse(read_json(body)).type == "SUBSCRIBE"
    except BadInput:
        return False
