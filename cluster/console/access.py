"""What every console view shares: the login, the viewer's time zone and the error pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from allocation.errors import BadInput
from cluster.console.zones import viewers_zone
from cluster.tenancy.models import User

View = Callable[..., HttpResponseBase]


class SignedInRequest(HttpRequest):
    user: User


def guarded(view: View) -> View:
    @never_cache
    @wraps(view)
    def respond(request: HttpRequest, **parameters: Any) -> HttpResponseBase:
        try:
            with timezone.override(viewers_zone(request)):
                return view(request, **parameters)
        except BadInput as error:
            return _refusal(request, 400, cause=str(error))
        except PermissionDenied as error:
            return _refusal(request, 403, exception=str(error))
        except Http404 as error:
            return _refusal(request, 404, cause=str(error))

    return respond


def _refusal(request: HttpRequest, status: int, **words: str) -> HttpResponseBase:
    """Somebody who is signed in keeps the menu."""
    frame = "console/refusal.html" if request.user.is_authenticated else ""
    return render(request, f"{status}.html", {"frame": frame, **words}, status=status)


def page(view: View) -> View:
    """Something to read, for anybody who is signed in."""
    return guarded(login_required(require_http_methods(["GET", "HEAD"])(view)))


def action(view: View) -> View:
    """GET says what would happen, and POST does it."""
    return guarded(login_required(require_http_methods(["GET", "HEAD", "POST"])(view)))


def way_back(request: HttpRequest, otherwise: str) -> str:
    """The page that a remedy's link came from."""
    address = request.GET.get("next", "")
    return address if address.startswith("/") and url_has_allowed_host_and_scheme(address, None) else otherwise
