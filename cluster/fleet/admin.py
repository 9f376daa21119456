"""The admin's pages for agents, reservations and maintenance windows."""

from collections.abc import Collection
from typing import Any, TypeVar

from django.contrib import admin
from django.db.models import Prefetch, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from unfold.decorators import display

from allocation.amounts import counted, describe
from allocation.errors import BadInput
from allocation.resources import parse_resources
from cluster.backoffice import standings
from cluster.backoffice.pages import EditablePages, Pages, for_each, signed_in
from cluster.backoffice.wording import local_moment, moment, phase, plain_text, sentence
from cluster.fleet import services
from cluster.fleet.forms import DrainForm, ReservationForm, WindowForm, agent_names, agents_named, words_in
from cluster.fleet.models import Agent, AgentState, MaintenanceWindow, Reservation
from cluster.fleet.states import state_of, with_state
from cluster.lookups import some_of
from cluster.tenancy.models import User
from cluster.wording import resources_text
from cluster.workloads.models import State, Task

MOST_COMPLETIONS = 8


def _work_on(names: Collection[str]) -> str:
    """What a drain or a window would disturb."""
    wanted = set(names)
    running = Task.objects.filter(state=State.RUNNING).order_by("job").values_list("agent__name", "job", "job__name")
    tasks = [f"{job_name} (job {job})" for agent, job, job_name in running if agent in wanted]
    if not tasks:
        return "Nothing runs there now."
    return f"Running there now: {counted(len(tasks), 'task')}, of {some_of(list(dict.fromkeys(tasks)))}."


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state.value, str(state.label)) for state in AgentState]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(state=self.value()) if self.value() in AgentState.values else queryset


@admin.register(Agent)
class AgentPages(Pages[Agent]):
    introduction = "A machine appears here when its agent joins. Tick some to drain them, or to put them back to work."
    list_display = ("shown_name", "state", "has", "last_seen")
    list_filter = (StateFilter,)
    search_fields = ("name",)
    actions = ["drain", "resume", "remove"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Agent]:
        return with_state(Agent.objects.all())

    @display(description="name", ordering="name")
    def shown_name(self, agent: Agent) -> str:
        return f"{agent} (simulated)" if agent.simulated else agent.name

    @display(ordering="state", label={"active": "success", "draining": "warning", "unreachable": "danger"})
    def state(self, agent: Agent) -> str:
        return state_of(agent).value

    @display(description="resources")
    def has(self, agent: Agent) -> str:
        return describe(parse_resources(agent.resources).scalars)

    @display(ordering="last_seen_at")
    def last_seen(self, agent: Agent) -> str:
        return local_moment(agent.last_seen_at)

    def facts(self, row: Agent) -> dict[str, object]:
        return {
            "Name": self.shown_name(row),
            "State": self.state(row),
            "Resources": resources_text(row.resources),
            "Allocated": describe(standings.held_on(row.name)),
            "Attributes": plain_text(row.attributes),
            "Runs as": row.unix_account,
            "Version": row.version,
            "Joined": local_moment(row.registered_at),
            "Last seen": self.last_seen(row),
        }

    def console_url(self, row: Agent) -> str:
        return reverse("console:agent", args=[row.name])

    def actions_on(self, row: Agent) -> dict[str, str]:
        state = state_of(row)
        offered = {
            "drain": state != AgentState.DOWN,
            "resume": state != AgentState.ACTIVE,
            "remove": state in (AgentState.DOWN, AgentState.UNREACHABLE),
        }
        return {action: f"{action.capitalize()}…" for action, applies in offered.items() if applies}

    @admin.action(description="Drain")
    def drain(self, request: HttpRequest, agents: QuerySet[Agent]) -> HttpResponse:
        return self.confirm(
            request,
            list(agents),
            verb="Drain",
            done="Drained",
            consequence="Their tasks are stopped and wait again, and nothing starts until you resume them.",
            act=lambda: services.drain(agents, request.POST.get("reason", ""), by=signed_in(request)),
            field=DrainForm(request.POST)["reason"],
            previewed=True,
        )

    @admin.action(description="Resume")
    def resume(self, request: HttpRequest, agents: QuerySet[Agent]) -> HttpResponse:
        return self.confirm(
            request,
            list(agents),
            verb="Resume",
            done="Resumed",
            harmless=True,
            previewed=True,
            consequence="Their drains and open windows end now. Windows that are still to come stay.",
            act=lambda: services.resume(agents, by=signed_in(request)),
        )

    @admin.action(description="Remove")
    def remove(self, request: HttpRequest, agents: QuerySet[Agent]) -> HttpResponse:
        return self.confirm(
            request,
            list(agents),
            verb="Remove",
            done="Removed",
            consequence="For machines that are gone for good. Each must be down or unreachable, and needs a join token "
            "to come back.",
            act=for_each(agents, services.remove_agent, request),
        )


Span = TypeVar("Span", Reservation, MaintenanceWindow)


class SpanPages(EditablePages[Span]):
    ordering = ("-id",)
    previews_changes = True

    @display(ordering="start")
    def starts(self, row: Span) -> str:
        return local_moment(row.start, "at once")

    @display(ordering="end")
    def ends(self, row: Span) -> str:
        return local_moment(row.end, "never")

    @display(label={"coming": "info", "in force": "success"})
    def now(self, row: Span) -> str:
        return phase(row.start, row.end)

    def console_url(self, row: Span) -> str:
        return reverse("console:calendar")


@admin.register(Reservation)
class ReservationPages(SpanPages[Reservation]):
    service_form = ReservationForm
    introduction = "Room set aside for a role: on one agent, or as a booking that Evenhand places where it fits."
    deletion_consequence = "The room is shared like any other again. Tasks that run in it go on."
    list_display = ("role", "reserved", "on", "starts", "ends", "now")
    search_fields = ("role__name", "slots__agent__name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Reservation]:
        return Reservation.objects.select_related("role", "agent").prefetch_related("slots__agent")

    def reserved(self, row: Reservation) -> str:
        return describe(row.amounts) if row.count == 1 else f"{row.count:,} slots of {describe(row.amounts)}"

    @display(description="agents")
    def on(self, row: Reservation) -> str:
        return some_of([slots.agent.name for slots in row.slots.all()], 3)

    def facts(self, row: Reservation) -> dict[str, object]:
        booked = [f"{counted(slots.count, 'slot')} on {slots.agent}" for slots in row.slots.all()]
        return {} if row.agent else {"Booked": ", ".join(booked)}

    def name_of(self, row: Reservation) -> str:
        return f"{row}: {self.reserved(row)} on {self.on(row)}"

    def delete(self, row: Reservation, by: User) -> None:
        services.delete_reservation(row, by=by)


@admin.register(MaintenanceWindow)
class WindowPages(SpanPages[MaintenanceWindow]):
    service_form = WindowForm
    introduction = "Nothing runs on an agent during its window. A drain is a window that never ends."
    deletion_consequence = "The agents take work again at once, unless another window is open."
    list_display = ("on", "reason", "starts", "ends", "now")
    search_fields = ("reason", "agents__name")

    def get_queryset(self, request: HttpRequest) -> QuerySet[MaintenanceWindow]:
        return MaintenanceWindow.objects.prefetch_related(Prefetch("agents", Agent.objects.only("name")))

    def get_urls(self) -> list[URLPattern]:
        picked = path("picked/", self.admin_site.admin_view(self.picked), name="fleet_maintenancewindow_picked")
        return [picked, *super().get_urls()]

    def picked(self, request: HttpRequest) -> HttpResponse:
        """What the form's agents come to, while they are being typed, with names that complete the last word."""
        typed, known = request.POST.get("agents", ""), agent_names()
        words, exact = words_in(typed), set(known)
        last = words[-1] if words and typed.endswith(words[-1]) else ""
        taken = set(words)
        completions = [name for name in known if last.lower() in name.lower() and name not in taken]
        try:
            names = agents_named(words, known)
        except BadInput as error:
            summary = sentence(error.problems[0].message)
        else:
            found = [name for name in names if name in exact]
            summary = f"{counted(len(found), 'agent')}: {some_of(found)}. {_work_on(found)}" if found else ""
            if unknown := [name for name in names if name not in exact and not (name == last and completions)]:
                summary += f" No such agent: {some_of(unknown)}."
        context = {"summary": summary, "completions": completions[:MOST_COMPLETIONS]}
        return render(request, "admin/backoffice/picked.html", context)

    @display(description="agents")
    def on(self, row: MaintenanceWindow) -> str:
        return some_of([agent.name for agent in row.agents.all()], 3)

    def name_of(self, row: MaintenanceWindow) -> str:
        return f"{row} on {self.on(row)}, from {moment(row.start)}"

    def delete(self, row: MaintenanceWindow, by: User) -> None:
        services.delete_window(row, by=by)
