"""/api/audit/"""

from collections.abc import Sequence
from datetime import datetime

from rest_framework.request import Request

from cluster.rest.views import Reply, Rows
from cluster.tenancy.filters import AuditFilter
from cluster.tenancy.models import AuditEntry, Door, Level
from cluster.tenancy.permissions import require


class AuditReply(Reply):
    id: int
    at: datetime
    actor: str
    door: Door
    action: str
    subject: str
    before: dict[str, object] | None
    after: dict[str, object] | None


class Audit(Rows[AuditEntry]):
    """Who changed what, newest first. For operators."""

    queryset = AuditEntry.objects.all()
    reply = AuditReply
    filterset_class = AuditFilter

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        require(self.user, Level.OPERATOR, "read the audit trail")

    def present(self, rows: Sequence[AuditEntry]) -> Sequence[AuditReply]:
        return [AuditReply.model_validate(entry, from_attributes=True) for entry in rows]
