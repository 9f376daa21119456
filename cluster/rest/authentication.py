"""Signing in by the Authorization header."""

from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication, get_authorization_header
from rest_framework.request import Request

from cluster.tenancy.logins import HOW_TO_SIGN_IN, BadLogin, Throttled, log_in_by_header
from cluster.tenancy.models import Token, User

__all__ = ["HOW_TO_SIGN_IN", "TokenAuthentication"]


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token | None] | None:
        if not (header := get_authorization_header(request)):
            return None
        try:
            return log_in_by_header(header, request.META.get("REMOTE_ADDR", ""))[:2]
        except BadLogin as error:
            raise exceptions.AuthenticationFailed(str(error)) from None
        except Throttled as error:
            refusal = exceptions.Throttled(detail=f"{error} Tokens still work.")
            refusal.wait = error.retry_after  # type: ignore[attr-defined]
            raise refusal from None

    def authenticate_header(self, request: Request) -> str:
        # Not Basic: a browser would ask for the token, keep it, and send it with other sites' requests too.
        return 'Bearer realm="Evenhand"'
