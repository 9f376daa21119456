"""Maintenance windows, reservations and holds, as entries of one calendar."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import Q
from django.urls import reverse

from allocation.amounts import Amounts, describe
from allocation.names import is_within
from allocation.standing import holds
from cluster.cycles.reader import current_books
from cluster.filtering import within
from cluster.fleet.models import Agent, MaintenanceWindow, Reservation, ReservedSlots
from cluster.fleet.states import not_over
from cluster.lookups import some_of
from cluster.moments import time_at
from cluster.workloads.models import Job


@dataclass(frozen=True)
class Entry:
    kind: Literal["window", "reservation", "hold"]
    id: int  # a hold's is its job's
    title: str
    detail: str
    agents: list[str]
    start: datetime | None
    end: datetime | None
    role: str | None = None
    series: UUID | None = None
    steps: tuple["Entry", ...] = ()  # of rolling maintenance, once `folded`

    @property
    def place(self) -> str:
        return place_of(self.agents)

    @property
    def endless(self) -> str:
        """What to say in place of an end."""
        return {"window": "Until resumed", "reservation": "No end", "hold": "Until the job starts"}[self.kind]

    @property
    def url(self) -> str:
        return reverse("console:job" if self.kind == "hold" else f"console:{self.kind}", args=[self.id])

    def is_open(self, now: datetime) -> bool:
        return (self.start is None or self.start <= now) and (self.end is None or now < self.end)


def place_of(agents: Sequence[object]) -> str:
    return some_of(agents, 2 if len(agents) == 2 else 1)


def entries(since: datetime, *, agent: Agent | None = None, role: str | None = None) -> list[Entry]:
    """All that had not ended by `since`, the earliest first; perhaps only an agent's, or a role's subtree's."""
    found = [*([] if role else windows(since, agent)), *_reservations(since, agent, role), *_holds(agent, role)]
    return sorted(found, key=lambda entry: (entry.start.timestamp() if entry.start else 0, entry.kind, entry.id))


def windows(since: datetime, agent: Agent | None = None) -> list[Entry]:
    rows = MaintenanceWindow.objects.filter(not_over(since), Q(agents=agent) if agent else Q())
    links = MaintenanceWindow.agents.through.objects.filter(maintenancewindow__in=rows)
    agents = _grouped(links.values_list("maintenancewindow_id", "agent__name"))
    return [
        Entry("window", id, "Maintenance" if end else "Drain", reason, agents[id], start, end, series=series)
        for id, reason, start, end, series in rows.values_list("id", "reason", "start", "end", "series")
    ]


def folded(found: Iterable[Entry], now: datetime) -> list[Entry]:
    """The steps of rolling maintenance become one entry, which leads to the step that is open or next."""
    groups: defaultdict[object, list[Entry]] = defaultdict(list)
    for position, entry in enumerate(found):
        groups[entry.series or position].append(entry)
    return [steps[0] if len(steps) == 1 else _rolling(steps, now) for steps in groups.values()]


def _rolling(steps: list[Entry], now: datetime) -> Entry:
    current = next((step for step in steps if step.end is None or step.end > now), steps[-1])
    agents = [name for step in steps for name in step.agents]
    return replace(
        current, title="Rolling maintenance", agents=agents, start=steps[0].start, end=steps[-1].end, steps=tuple(steps)
    )


def _reservations(since: datetime, agent: Agent | None, role: str | None) -> list[Entry]:
    rows = Reservation.objects.filter(
        not_over(since), Q(slots__agent=agent) if agent else Q(), within("role__name", role) if role else Q()
    )
    agents = _grouped(ReservedSlots.objects.filter(reservation__in=rows).values_list("reservation_id", "agent__name"))
    columns = rows.values_list("id", "count", "amounts", "start", "end", "role__name")
    return [
        Entry("reservation", id, "Reservation", slots_text(count, amounts), agents[id], start, end, role)
        for id, count, amounts, start, end, role in columns
    ]


def slots_text(count: int, amounts: Amounts) -> str:
    return f"{count:,} slots of {describe(amounts)}" if count > 1 else describe(amounts)


def _holds(agent: Agent | None, role: str | None) -> list[Entry]:
    """A hold lasts from now until its job can start."""
    with current_books() as books:
        held = [hold for hold in holds(books) if agent is None or agent.name in hold.agents]
    jobs = Job.objects.only("name", "role_name").in_bulk([hold.job for hold in held])
    return [
        Entry("hold", job.pk, "Hold", job.name, sorted(hold.agents), None, time_at(hold.needed_at), job.role_name)
        for hold in held
        if (job := jobs.get(hold.job)) and (role is None or is_within(job.role_name, role))
    ]


def _grouped(pairs: Iterable[tuple[int, str]]) -> defaultdict[int, list[str]]:
    names = defaultdict(list)
    for id, name in sorted(pairs):
        names[id].append(name)
    return names
