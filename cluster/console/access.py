"""What every console view shares: the login, the viewer's time zone and the error pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone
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
            return render(request, "400.html", {"cause": str(error)}, status=400)
        except PermissionDenied as error:
            return render(request, "403.html", {"exception": str(error)}, status=403)
        except Http404 as error:
            return render(request, "404.html", {"cause": str(error)}, status=404)

    return respond


def page(view: View) -> View:
    """Something to read, for anybody who is signed in."""
    return guarded(login_required(require_http_methods(["GET", "HEAD"])(view)))


def action(view: View) -> View:
    """GET says what would happen, and POST does it."""
    return guarded(login_required(require_http_methods(["GET", "HEAD", "POST"])(view)))
