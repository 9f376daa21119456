"""The one place that says what state an agent is in."""

from datetime import datetime, timedelta

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Value, When
from django.utils import timezone

from cluster.cycles.services import current_policy
from cluster.fleet.models import Agent, AgentState, MaintenanceWindow
from cluster.workloads.models import State, Task


def not_over(now: datetime) -> Q:
    """Windows or reservations that are in force or still to come."""
    return Q(end=None) | Q(end__gt=now)


def with_state(agents: QuerySet[Agent], now: datetime | None = None) -> QuerySet[Agent]:
    """Adds `state` to each agent.

    It is down once it is empty in an open window, reachable or not, since machines are switched off for maintenance.
    It is draining until then, from the moment that a window is near enough to keep open-ended work off it.
    One that is deactivated is draining too, and down once it is empty if its tasks were stopped.
    """
    now = now or timezone.now()
    windows = MaintenanceWindow.objects.filter(not_over(now))
    near = now + timedelta(seconds=current_policy().drain_lead)
    busy = Exists(Task.objects.filter(agent=OuterRef("pk"), state=State.RUNNING))
    emptied = Q(pk__in=windows.filter(start__lte=now).values("agents")) | Q(drain__isnull=False)
    closing = Q(pk__in=windows.filter(start__lte=near).values("agents")) | Q(deactivated=True)
    return agents.annotate(
        state=Case(
            When(emptied & ~busy, then=Value(AgentState.DOWN)),
            When(reachable=False, then=Value(AgentState.UNREACHABLE)),
            When(closing, then=Value(AgentState.DRAINING)),
            default=Value(AgentState.ACTIVE),
        )
    )


def state_of(agent: Agent, now: datetime | None = None) -> AgentState:
    """One agent's, without a query if it came from `with_state`."""
    state = getattr(agent, "state", None)
    return AgentState(state or vars(with_state(Agent.objects.all(), now).get(pk=agent.pk))["state"])
