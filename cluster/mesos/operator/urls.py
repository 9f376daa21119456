"""Each route answers with or without `/master` before it, and with any tail."""

import re

from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.views.decorators.csrf import csrf_exempt

from cluster.mesos.operator import v0, v1
from cluster.mesos.operator.requests import Call, Handler, answer

V1 = "api/v1"
_ROUTES: dict[str, dict[str, Handler]] = {**v0.OPEN_ROUTES, **v0.ROUTES, V1: {"POST": v1.handle}}


@csrf_exempt
def serve(request: HttpRequest, route: str, tail: str = "") -> HttpResponse:
    response = answer(Call(request, tail.strip("/")), _ROUTES[route], is_open=route in v0.OPEN_ROUTES)
    if route == V1:
        response["Connection"] = "close"  # pymesos would lose a call to a connection that was dropped for being idle
    return response


urlpatterns = [re_path(rf"^(?:master/)?(?P<route>{'|'.join(map(re.escape, _ROUTES))})(?P<tail>/.*)?$", serve)]
