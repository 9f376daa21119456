"""Tells the audit trail which door a request came through."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase

from cluster.tenancy import audit
from cluster.tenancy.models import Door

Handler = Callable[[HttpRequest], HttpResponseBase]


def name_the_door(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with audit.through(_door_of(request)):
            return handle(request)

    return middleware


def _door_of(request: HttpRequest) -> Door:
    match request.path_info.split("/")[1:]:
        case ["ui", *_]:
            return Door.CONSOLE
        case ["admin", *_]:
            return Door.ADMIN
        case ["api", name, *_] if name != "v1":
            return Door.COMMAND if request.headers.get("User-Agent", "").startswith("evenhand/") else Door.REST
        case _:
            return Door.MESOS
