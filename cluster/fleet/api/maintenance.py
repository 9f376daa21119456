"""/api/maintenance/"""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import Prefetch
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from allocation.documents.calendar import MaintenanceDocument
from cluster.fleet import services
from cluster.fleet.draining import progress_of
from cluster.fleet.filters import WindowFilter
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.services.rolling import RollingDocument, cancel_rolling, create_rolling
from cluster.rest.openapi import changes_to
from cluster.rest.views import Reply, Rows


class MaintenanceReply(Reply):
    id: int
    agents: list[str]
    start: datetime
    end: datetime | None
    """Null for a drain."""
    reason: str
    machines: list[dict[str, str]] = []
    """For a window of Mesos's schedule."""
    down: bool = False
    series: UUID | None
    """Shared by the steps of one rolling maintenance."""


class RollingReply(Reply):
    windows: list[MaintenanceReply]


class CancelledReply(Reply):
    cancelled: list[int]


class ProgressReply(Reply):
    agents: int
    empty: int
    tasks: int
    busy: dict[str, int]
    """The tasks left on each agent that has some."""
    told_at: datetime
    """When tasks that are still there get SIGTERM."""
    empty_by: datetime | None
    """Null once all are empty."""


class Maintenance(Rows[MaintenanceWindow]):
    """Maintenance windows and drains, past ones too."""

    queryset = MaintenanceWindow.objects.prefetch_related(Prefetch("agents", Agent.objects.only("name")))
    reply = MaintenanceReply
    filterset_class = WindowFilter

    def present(self, rows: Sequence[MaintenanceWindow]) -> Sequence[MaintenanceReply]:
        fields = ({"id": row.pk, "series": row.series, **services.window_fields(row)} for row in rows)
        return list(map(MaintenanceReply.model_validate, fields))

    @extend_schema(request=MaintenanceDocument)
    def create(self, request: Request) -> Response:
        """Schedules a window. For operators."""
        return self.stored(services.create_window(self.written(MaintenanceDocument), by=self.user), 201)

    @extend_schema(request=changes_to(MaintenanceDocument))
    def partial_update(self, request: Request, id: str) -> Response:
        """Moves a window, ends it early or changes its agents. For operators."""
        return self.stored(services.update_window(self.get_object(), self.written(MaintenanceDocument), by=self.user))

    def destroy(self, request: Request, id: str) -> Response:
        """Cancels a window. For operators."""
        services.delete_window(self.get_object(), by=self.user)
        return Response(status=204)

    @extend_schema(request=RollingDocument, responses={201: RollingReply})
    @action(detail=False, methods=["post"])
    def rolling(self, request: Request) -> Response:
        """Schedules a series of windows, each for the next few agents. For operators."""
        return Response(RollingReply(windows=list(self.present(create_rolling(request.data, by=self.user)))), 201)

    @extend_schema(responses=CancelledReply)
    @action(detail=True, methods=["post"], url_path="cancel-rolling")
    def cancel_rolling(self, request: Request, id: str) -> Response:
        """Cancels the steps of this window's series that have not begun. For operators."""
        return Response(CancelledReply(cancelled=cancel_rolling(self.get_object(), by=self.user)))

    @extend_schema(responses=ProgressReply)
    @action(detail=True)
    def progress(self, request: Request, id: str) -> Response:
        """How far its agents have emptied."""
        found = progress_of(self.get_object(), timezone.now())
        reply = ProgressReply(
            agents=len(found.tasks_by_agent),
            empty=found.empty,
            tasks=found.tasks,
            busy={name: tasks for name, tasks in found.tasks_by_agent.items() if tasks},
            told_at=found.told_at,
            empty_by=found.empty_by,
        )
        return Response(reply)
