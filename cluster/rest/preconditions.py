"""ETag and If-Match, with which a client changes only what it has seen. A client need not use them."""

from collections.abc import Iterator
from contextlib import contextmanager

from rest_framework.request import Request

from cluster.configuration.stored import Setting
from cluster.configuration.versions import ANY_VERSION, require_version
from cluster.cycles.reader import configuring

IF_MATCH = "If-Match"


def etag(version: str) -> dict[str, str]:
    return {"ETag": f'"{version}"'}


def versions_seen(request: Request) -> list[str]:
    """A proxy that compresses makes a tag weak, and a shell takes its quotes away; it is the same version still."""
    tags = request.headers.get(IF_MATCH, ANY_VERSION).split(",")
    return [tag.strip().removeprefix("W/").strip('"') for tag in tags]


@contextmanager
def if_match(request: Request, row: Setting) -> Iterator[None]:
    """Raises `Stale`. Nobody else can change the row between the check and the end of the block."""
    if IF_MATCH not in request.headers:
        yield
        return
    with configuring():
        require_version(row, versions_seen(request))
        yield
