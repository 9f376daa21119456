"""The REST API as the commands see it: a refusal is `BadInput`, and a server that does not answer is `Unreachable`.

It uses http.client, which loads in a fraction of httpx's time, and follows no redirect that could take the token away.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from allocation.errors import BadInput, Problem
from cluster import __version__
from cluster.cli.address import find_address
from cluster.cli.terminal import inert

Reply = dict[str, Any]

CONNECT_SECONDS = 10
REPLY_SECONDS = 120
PAGE = 1000
PIECE_BYTES = 2**16


class ServerTrouble(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(inert(message))


class Unreachable(ServerTrouble):
    """Worth trying again."""


class Invalid(BadInput):
    """The server refused what was sent, and its problems name the fields."""


class NotFound(BadInput):
    pass


class Outdated(BadInput):
    """What If-Match named is no longer the version that the server has."""


def segment(name: object) -> str:
    """A user's text as one step of a path."""
    return quote(str(name), safe="", errors="replace")


@contextmanager
def fields_as_flags(**flags: str) -> Iterator[None]:
    """Names the flag that a refused field came from: `time_limit` is `--time-limit`, unless `flags` says otherwise."""
    try:
        yield
    except Invalid as error:
        problems = []
        for field, message in error.problems:
            name = field.partition("[")[0].partition(".")[0]
            problems.append(Problem(flags.get(name, name and f"--{name.replace('_', '-')}"), message))
        raise BadInput(problems[0].message, field=problems[0].field, more=problems[1:]) from None


class Client:
    def __init__(self) -> None:
        self.address = find_address()
        parts = urlsplit(self.address.url)
        kind = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._connection = kind(parts.netloc, timeout=CONNECT_SECONDS)
        self._root = f"{parts.path}/api/"
        self.version = ""  # the ETag of the last reply

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, query=query)

    def post(self, path: str, body: object = None, *, idempotency_key: str = "") -> Any:
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self.call("POST", path, body={} if body is None else body, headers=headers)

    def call(self, method: str, path: str, **request: Any) -> Any:
        content = b"".join(self._exchange(method, path, **request))
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise self._stranger("with something other than JSON") from None

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
        return self._exchange("GET", path, query=query, headers={"Accept": "*/*"})

    def listed(self, path: str, *, most: int | None = None, **query: object) -> list[Reply]:
        """Every page. A row that a new one has pushed on to the next page is given once."""
        rows: dict[object, Reply] = {}
        offset = 0
        while most is None or len(rows) < most:
            page = self.get(path, **query, limit=PAGE if most is None else min(PAGE, most - len(rows)), offset=offset)
            if not isinstance(page, dict) or "results" not in page:
                raise self._stranger("with something other than a list")
            rows.update((row.get("id", row.get("name")), row) for row in page["results"])
            offset += len(page["results"])
            if not page["next"]:
                break
        return list(rows.values())

    def _exchange(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[bytes]:
        given = {name: value for name, value in (query or {}).items() if value not in (None, ())}
        target = self._root + path + (f"?{urlencode(given, doseq=True, errors='replace')}" if given else "")
        complete = False
        try:
            response = self._send(method, target, body, headers or {})
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise self._error_in(response)
            self.version = response.getheader("ETag", "").removeprefix("W/").strip('"')
            while piece := response.read(PIECE_BYTES):
                yield piece
            if response.length:
                raise ConnectionError("the reply was cut short")
            complete = True
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
            advice = "start it with `evenhand up`" if self.address.local else "check EVENHAND_URL"
            raise Unreachable(f"no answer from the server at {self.address.url} ({cause}); {advice}") from None
        finally:
            if not complete:
                self._connection.close()

    def _send(self, method: str, target: str, body: object, extra_headers: Mapping[str, str]) -> HTTPResponse:
        headers = {
            "Authorization": f"Bearer {self.address.token}",
            "Accept": "application/json",
            "User-Agent": f"evenhand/{__version__}",
            **({} if body is None else {"Content-Type": "application/json"}),
            **extra_headers,
        }
        content = None if body is None else json.dumps(body, separators=(",", ":")).encode()
        if self._connection.sock is not None:
            try:
                self._connection.request(method, target, content, headers)
                return self._connection.getresponse()
            except ConnectionError:  # the server closed the connection while it lay idle
                self._connection.close()
        self._connection.connect()
        self._connection.sock.settimeout(REPLY_SECONDS)
        # A server that refuses a body may hang up before it is all sent, and its reply says why.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._connection.request(method, target, content, headers)
        return self._connection.getresponse()

    def _error_in(self, response: HTTPResponse) -> Exception:
        status = f"{response.status} {response.reason}"
        problems = _problems_in(response.read(PIECE_BYTES))
        if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status == HTTPStatus.TOO_MANY_REQUESTS:
            detail = "".join(f": {problem}" for problem in problems)
            return Unreachable(f"the server at {self.address.url} answered {status}{detail}")
        if location := response.getheader("Location"):
            return BadInput(f"{self.address.url} redirects to {location}; give the final address", field="EVENHAND_URL")
        if response.status == HTTPStatus.PRECONDITION_FAILED:
            return Outdated("it has been changed since it was read")
        if not problems:
            return self._stranger(status)
        first, *more = problems
        if response.status == HTTPStatus.UNAUTHORIZED:
            return BadInput(f"{self.address.url} refused the token: {first.message}", field=self.address.token_source)
        kind = {400: Invalid, 404: NotFound, 413: Invalid}.get(response.status, BadInput)
        return kind(first.message, field=first.field, more=more)

    def _stranger(self, answer: str) -> ServerTrouble:
        return ServerTrouble(f"{self.address.url} answered {answer}; is it an Evenhand server?")


def _problems_in(content: bytes) -> list[Problem]:
    try:
        reply = json.loads(content)
    except ValueError:
        return []
    return [
        Problem("" if field == "detail" else field, str(message))
        for field, messages in (reply.items() if isinstance(reply, dict) else ())
        if field != "earliest"  # the refusal's own message has it
        for message in (messages if isinstance(messages, list) else [messages])
    ]
