"""Mesos's way with maintenance: one schedule, given whole, whose machines are also taken down and up by hand."""

from collections import Counter
from collections.abc import Iterable, Sequence

from django.utils import timezone

from allocation.documents.calendar import MOST_AGENTS
from allocation.errors import BadInput
from cluster.batches import ROWS_A_STATEMENT, batches
from cluster.cycles.changes import configuration_change
from cluster.fleet.machines import Machine
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.schedule import Entry, Schedule, Span
from cluster.fleet.services.maintenance import resume
from cluster.lookups import some_of
from cluster.moments import iso
from cluster.tenancy import audit
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import require

SCHEDULED, TAKEN_DOWN = "In the maintenance schedule", "Taken down"

Planned = tuple[Span, list[Machine]]


def replace_schedule(planned: Sequence[Planned], *, by: User) -> None:
    """Windows from other doors stay. If they are in what is given, as when it was read first, they are not doubled."""
    require(by, Level.OPERATOR, "schedule maintenance")
    if sum(len(machines) for _, machines in planned) > MOST_AGENTS:
        raise BadInput(f"a schedule has at most {MOST_AGENTS:,} machines")
    for span, machines in planned:
        span.check()
        _check_list(machines)
    with configuration_change():
        schedule = Schedule(timezone.now())
        listed = schedule.keys_of(machine for _, machines in planned for machine in machines)
        if left_out := [machine for machine in schedule.taken_down() if not schedule.is_among(machine, listed)]:
            raise BadInput(f"machines that are down must stay in the schedule until they are up: {some_of(left_out)}")
        planned = _without_echoes(planned, schedule)
        _refuse_repeats(machine for _, machines in planned for machine in machines)
        old = {(Span.of(entry.window), *entry.machines): entry for entry in schedule.entries if entry.is_own}
        new = [_entry(span, machines, schedule) for span, machines in planned if not old.pop((span, *machines), None)]
        reasons = {(entry.window.start, entry.window.end): entry.window.reason for entry in old.values()}
        for window, _, _ in new:
            window.reason = reasons.get((window.start, window.end), SCHEDULED)
        _swap(list(old.values()), _not_yet_recorded(new, schedule), "maintenance.schedule", by)


def take_down(machines: Sequence[Machine], *, by: User) -> None:
    """Empties scheduled machines now, and keeps them down past their window's end until they are brought up."""
    require(by, Level.OPERATOR, "drain agents")
    _check_list(machines)
    with configuration_change():
        schedule = Schedule(timezone.now())
        scheduled = _as_scheduled(machines, schedule)
        down = schedule.keys_of(schedule.taken_down())
        if already := [machine for machine in scheduled if schedule.is_among(machine, down)]:
            raise BadInput(f"these machines are not draining, but down already: {some_of(already)}")
        window = MaintenanceWindow(start=schedule.now, reason=TAKEN_DOWN, down=True)
        _swap([], [Entry(window, scheduled, schedule.roster.agents_of(*scheduled))], "maintenance.down", by)


def bring_up(machines: Sequence[Machine], *, by: User) -> None:
    """They leave the schedule. Of windows from other doors they leave those that are open, as when they are resumed."""
    require(by, Level.OPERATOR, "resume agents")
    _check_list(machines)
    with configuration_change():
        schedule = Schedule(timezone.now())
        scheduled = _as_scheduled(machines, schedule)
        leaving, down = schedule.keys_of(scheduled), schedule.keys_of(schedule.statuses()[1])
        if draining := [machine for machine in scheduled if not schedule.is_among(machine, down)]:
            raise BadInput(f"these machines are not down: {some_of(draining)}")
        old, new = [], []
        for entry in schedule.entries:
            staying = [machine for machine in entry.machines if not schedule.is_among(machine, leaving)]
            if entry.window.machines and staying != entry.machines:
                old.append(entry)
                new += [Entry(entry.window, staying, entry.agents - leaving)] if staying else []
        _swap(old, new, "maintenance.up", by)
        resume((Agent(pk=id) for id in leaving if isinstance(id, int)), by=by)


def _check_list(machines: Sequence[Machine]) -> None:
    if not machines:
        raise BadInput("a list of machines cannot be empty")
    _refuse_repeats(machines)


def _refuse_repeats(machines: Iterable[Machine]) -> None:
    if repeated := [machine for machine, times in Counter(map(Machine.folded, machines)).items() if times > 1]:
        raise BadInput(f"these machines are listed more than once: {some_of(repeated)}")


def _without_echoes(planned: Sequence[Planned], schedule: Schedule) -> list[Planned]:
    others = (entry for entry in schedule.entries if not entry.is_own)
    echoes = {(Span.of(window).roughly(), machine.folded()) for window, machines, _ in others for machine in machines}
    kept = (
        (span, [machine for machine in machines if (span.roughly(), machine.folded()) not in echoes])
        for span, machines in planned
    )
    return [(span, machines) for span, machines in kept if machines]


def _entry(span: Span, machines: list[Machine], schedule: Schedule) -> Entry:
    start, end = span.times()
    window = MaintenanceWindow(start=start, end=end, nanoseconds=list(span))
    return Entry(window, machines, schedule.roster.agents_of(*machines))


def _not_yet_recorded(entries: list[Entry], schedule: Schedule) -> list[Entry]:
    """A window that is over is history. A script that keeps sending it does not add to that."""
    past = [entry.window.start for entry in entries if entry.window.end and entry.window.end <= schedule.now]
    if not past:
        return entries
    rows = MaintenanceWindow.objects.filter(start__gte=min(past), end__lte=schedule.now).exclude(machines=[])
    recorded = {(row.start, row.end, *map(Machine.of, row.machines)) for row in rows}
    return [entry for entry in entries if (entry.window.start, entry.window.end, *entry.machines) not in recorded]


def _as_scheduled(machines: Sequence[Machine], schedule: Schedule) -> list[Machine]:
    """The schedule's own names for them."""
    scheduled: dict[Machine | int, dict[Machine, None]] = {}
    for entry in schedule.entries:
        for machine in entry.machines:
            for key in schedule.keys_of([machine]):
                scheduled.setdefault(key, {})[machine] = None
    found: dict[Machine, None] = {}
    for machine in machines:
        keys = [key for key in (machine.folded(), *schedule.roster.agents_of(machine)) if key in scheduled]
        by_name_alone = (other for other in scheduled.get(Machine(machine.hostname.lower()), ()) if not other.ip)
        if not (matching := scheduled[keys[0]] if keys else dict.fromkeys(by_name_alone)):
            raise BadInput(f"the machine {machine} is not in the maintenance schedule")
        found |= matching
    return list(found)


def _swap(old: list[Entry], new: list[Entry], action: str, by: User) -> None:
    """In a few statements and one audit entry, however many windows there are. One that is in both keeps its id."""
    if not old and not new:
        return
    subject = some_of(list(dict.fromkeys(machine for entry in (*new, *old) for machine in entry.machines)))
    audit.record(by, action, subject, before=_audited(old), after=_audited(new))
    for ids in batches(entry.window.pk for entry in old):
        MaintenanceWindow.objects.filter(pk__in=ids).delete()
    for window, machines, _ in new:
        window.machines = [machine.to_json() for machine in machines]
    MaintenanceWindow.objects.bulk_create((entry.window for entry in new), batch_size=ROWS_A_STATEMENT)
    members = MaintenanceWindow.agents.through
    rows = (members(maintenancewindow_id=window.pk, agent_id=id) for window, _, agents in new for id in agents)
    members.objects.bulk_create(rows, batch_size=ROWS_A_STATEMENT)


def _audited(entries: list[Entry]) -> dict[str, object]:
    return {
        "windows": [
            {"machines": list(map(str, machines)), "start": iso(window.start), "end": iso(window.end)}
            for window, machines, _ in entries
        ]
    }
