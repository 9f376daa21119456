"""Who is calling, at every door. Nothing here needs a request; call it outside any transaction that may roll back."""

import base64
import hmac
import secrets
from typing import NamedTuple

from django.contrib.auth.hashers import make_password

from cluster.tenancy import audit, throttle
from cluster.tenancy.credentials import looks_like_a_token
from cluster.tenancy.models import Token, User
from cluster.tenancy.services.tokens import use_token
from cluster.tenancy.throttle import Source, Throttled

__all__ = ["HOW_TO_SIGN_IN", "BadLogin", "Login", "Throttled", "check_password", "log_in", "log_in_by_header"]

HOW_TO_SIGN_IN = "Send a token as 'Authorization: Bearer TOKEN', or as the password in HTTP Basic."

# Programs send their password with every call, and its hash is slow on purpose: so each user's last good one is known
# by a quick hash, under a key that never leaves this process.
_KEY = secrets.token_bytes(32)
_good_passwords: dict[int, bytes] = {}


class BadLogin(Exception):
    """Its message may be shown to the caller."""


class Login(NamedTuple):
    user: User
    token: Token | None  # none for a password
    name: str = ""  # that was sent with a token, and may be any


def log_in_by_header(authorization: bytes | str, address: str) -> Login:
    """By an Authorization header, Bearer or Basic. Raises `BadLogin` or `Throttled`."""
    header = authorization.decode("latin-1") if isinstance(authorization, bytes) else authorization
    match header.split():
        case [scheme, secret] if scheme.lower() == "bearer":
            return _log_in_by_token(secret)
        case [scheme, encoded] if scheme.lower() == "basic":
            try:
                username, _, secret = base64.b64decode(encoded).decode(errors="replace").partition(":")
            except ValueError:
                pass
            else:
                return log_in(username, secret, address)
    raise BadLogin(f"The Authorization header is malformed. {HOW_TO_SIGN_IN}")


def log_in(username: str, secret: str, address: str) -> Login:
    """By a token, whatever the name, or by that user's password. Raises `BadLogin` or `Throttled`."""
    if looks_like_a_token(secret) or not username:
        return _log_in_by_token(secret)._replace(name=username)
    if user := check_password(username, secret, Source.at(address)):
        return Login(user, None)
    raise BadLogin(f"That username and password do not match. {HOW_TO_SIGN_IN}")


def check_password(username: str, password: str, source: Source) -> User | None:
    """The active user whose password it is. Raises `Throttled`, even for the right one, after too many wrong ones."""
    username, password = User.normalize_username(username), password.encode(errors="replace").decode()
    if wait := throttle.wait_for(username, source):
        raise Throttled(wait)
    user = User.objects.filter(username=username, is_active=True).first() if username.isprintable() else None
    if user is None:
        make_password(password)  # takes as long, so the time does not tell who exists
    elif _is_password_of(user, password):
        return user
    throttle.count_wrong_password(username, source)
    if user and throttle.wait_for(username, source):
        origin = "a browser of theirs" if source.known_browser else source.name
        audit.record(audit.SYSTEM, "user.throttle", user, after={"wrong_passwords_from": origin})
    return None


def _is_password_of(user: User, password: str) -> bool:
    mark = hmac.digest(_KEY, f"{user.password} {password}".encode(), "sha256")
    if hmac.compare_digest(mark, _good_passwords.get(user.pk, b"")) or user.check_password(password):
        _good_passwords[user.pk] = mark
        return True
    return False


def _log_in_by_token(secret: str) -> Login:
    token = use_token(secret)
    if token is None:
        raise BadLogin("The token is unknown, expired or revoked, or its user is switched off.")
    if token.user is None:
        raise BadLogin("This is a join token, which only lets an agent register. Send a user's token.")
    return Login(token.user, token)
