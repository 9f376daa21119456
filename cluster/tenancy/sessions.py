"""Signing in with a browser. One that has done so is known by a cookie, so no stranger's guesses lock it out."""

import secrets
from datetime import timedelta
from typing import Any

from django.contrib.auth.backends import ModelBackend
from django.http import HttpRequest, HttpResponseBase

from cluster.tenancy.logins import check_password
from cluster.tenancy.models import User
from cluster.tenancy.throttle import Source

COOKIE = "known_browser"
KNOWN_FOR = timedelta(days=365)


class ThrottledBackend(ModelBackend):
    def authenticate(
        self, request: HttpRequest | None, username: str | None = None, password: str | None = None, **_: Any
    ) -> User | None:
        """Raises `Throttled`."""
        if username is None or password is None:
            return None
        return check_password(username, password, source_of(request, username) if request else Source(""))


def source_of(request: HttpRequest, username: str) -> Source:
    user = User.objects.filter(username=username).first()
    # Signed with the password's hash, so whoever knew a former password has no browsers left to guess from.
    if user and (mark := request.get_signed_cookie(COOKIE, None, salt=user.password, max_age=KNOWN_FOR)):
        return Source(f"browser {mark}", known_browser=True)
    return Source.at(request.META.get("REMOTE_ADDR", ""))


def remember_browser(request: HttpRequest, response: HttpResponseBase, user: User) -> None:
    response.set_signed_cookie(
        COOKIE,
        secrets.token_urlsafe(12),
        salt=user.password,
        max_age=KNOWN_FOR,
        path="/ui/",
        secure=request.is_secure(),
        httponly=True,
        samesite="Strict",
    )
