"""A request to an operator route, and the way from it to an answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus

import msgspec
from django.http import HttpRequest, HttpResponse

from allocation.errors import BadInput
from cluster.gateway.wire import Refused
from cluster.mesos.failures import FAILURES, failure_of
from cluster.mesos.master import Address
from cluster.mesos.operator.calls import Caller, log_in
from cluster.mesos_json.loose import read_json
from cluster.rest.settings import MOST_BODY_BYTES


@dataclass
class Call:
    request: HttpRequest
    tail: str  # what follows the route in the path
    known_caller: Caller | None = None

    @property
    def caller(self) -> Caller:
        if self.known_caller is None:
            headers, address = self.request.headers, self.request.META.get("REMOTE_ADDR", "")
            self.known_caller = log_in(headers.get("Authorization", ""), address, from_a_page="Origin" in headers)
        return self.known_caller

    @property
    def address(self) -> Address:
        return Address.of(self.request.get_host(), self.request.scheme or "http")

    def query(self, name: str) -> str | None:
        value = self.request.GET.get(name)
        if value and "\x00" in value:
            raise BadInput("cannot contain a NUL character", field=name)
        return value

    @cached_property
    def body(self) -> bytes:
        length = self.request.headers.get("Content-Length", "")
        if not length and "Transfer-Encoding" in self.request.headers:
            raise Refused(HTTPStatus.LENGTH_REQUIRED, "Send the body with a Content-Length, not in chunks")
        if length.isdecimal() and float(length) > MOST_BODY_BYTES:
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body has at most {MOST_BODY_BYTES // 2**20} MiB")
        return self.request.read(MOST_BODY_BYTES)

    def json(self) -> object:
        return read_json(self.body)


Handler = Callable[[Call], object]
"""It gives a response, a status, None for an empty 200, or what is to be sent as JSON."""


def answer(call: Call, handlers: Mapping[str, Handler], *, is_open: bool = False) -> HttpResponse:
    method = "GET" if call.request.method == "HEAD" else call.request.method or ""
    if method not in handlers:
        allowed = ", ".join(handlers)
        return _plain(HTTPStatus.METHOD_NOT_ALLOWED, f"Expecting {allowed}, not {method}", {"Allow": allowed})
    try:
        if not is_open:
            _ = call.caller
        result = handlers[method](call)
    except FAILURES as error:
        return _plain(*failure_of(error, is_anonymous=call.known_caller is None or call.known_caller.is_anonymous))
    if isinstance(result, HttpResponse):
        return result
    if result is None or isinstance(result, HTTPStatus):
        return _plain(result or HTTPStatus.OK)
    return HttpResponse(msgspec.json.encode(result), "application/json", headers={"Cache-Control": "no-store"})


def _plain(status: HTTPStatus, text: str = "", headers: Mapping[str, str] | None = None) -> HttpResponse:
    return HttpResponse(text.encode(errors="replace"), "text/plain; charset=utf-8", status, headers=headers)
