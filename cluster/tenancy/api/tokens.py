"""/api/tokens/"""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from cluster.rest.openapi import changes_to
from cluster.rest.views import Reply, Rows
from cluster.tenancy import services
from cluster.tenancy.documents import TokenChange, TokenDocument
from cluster.tenancy.filters import TokenFilter
from cluster.tenancy.models import Token


class TokenReply(Reply):
    id: int
    kind: Token.Kind
    user: str | None
    name: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None
    """Up to five minutes behind."""


class NewTokenReply(TokenReply):
    token: str
    """Shown only this once."""


class Tokens(Rows[Token]):
    """Tokens, without their secrets. An admin sees all, and others their own."""

    queryset = Token.objects.select_related("user")
    reply = TokenReply
    filterset_class = TokenFilter

    def get_queryset(self) -> QuerySet[Token]:
        return super().get_queryset() & services.tokens_kept_by(self.user)

    def present(self, rows: Sequence[Token]) -> Sequence[TokenReply]:
        return [
            TokenReply(
                id=token.pk,
                kind=Token.Kind(token.kind),
                user=token.user.username if token.user else None,
                name=token.name,
                created_at=token.created_at,
                expires_at=token.expires_at,
                last_used_at=token.last_used_at,
            )
            for token in rows
        ]

    @extend_schema(request=TokenDocument, responses={201: NewTokenReply})
    def create(self, request: Request) -> Response:
        """Makes a token. Anybody may make their own; those of others, and join tokens, are for admins."""
        signed_in_with = request.auth if isinstance(request.auth, Token) else None
        token, secret = services.issue_token(request.data, by=self.user, signed_in_with=signed_in_with)
        (reply,) = self.present([token])
        return Response(NewTokenReply(token=secret, **dict(reply)), 201)

    @extend_schema(request=changes_to(TokenChange))
    def partial_update(self, request: Request, id: str) -> Response:
        """Renames a token or sets its expiry. Only an admin can put an expiry off."""
        return self.stored(services.update_token(self.get_object(), self.written(TokenChange), by=self.user))

    def destroy(self, request: Request, id: str) -> Response:
        """Revokes a token."""
        services.revoke_token(self.get_object(), by=self.user)
        return Response(status=204)
