"""The maintenance schedule, and what frameworks have said to it."""

from collections import defaultdict

from django.utils import timezone

from allocation.documents import calendar
from cluster.fleet import services
from cluster.fleet.machines import Machine
from cluster.fleet.schedule import Schedule, Span
from cluster.frameworks.models import InverseOffer
from cluster.mesos_json.loose import Json, Many, Message, nanoseconds, pruned, wrapped
from cluster.mesos_json.maintenance import MachineId, WrittenSchedule
from cluster.tenancy.models import User


class Machines(Message):
    machines: Many[MachineId] = ()

    def listed(self) -> list[Machine]:
        return [_checked(id) for id in self.machines]


def _checked(id: MachineId) -> Machine:
    machine = calendar.Machine.parse({"hostname": id.hostname, "ip": id.ip})
    return Machine(machine.hostname, machine.ip)


def set_schedule(schedule: WrittenSchedule, by: User) -> None:
    planned = [
        (Span(window.unavailability.start, window.unavailability.duration), [_checked(id) for id in window.machine_ids])
        for window in schedule.windows
    ]
    services.replace_schedule(planned, by=by)


def schedule_json() -> Json:
    windows = [
        {
            "machine_ids": [machine.to_json() for machine in machines],
            "unavailability": {
                name: {"nanoseconds": value} for name, value in pruned(Span.of(window)._asdict()).items()
            },
        }
        for window, machines, _ in Schedule(timezone.now()).shown()
    ]
    return pruned({"windows": windows})


def status_json() -> Json:
    schedule = Schedule(timezone.now())
    draining, down = schedule.statuses()
    asked = InverseOffer.objects.filter(framework__removed_at=None).exclude(window_end__lte=schedule.now)
    answers: defaultdict[int, list[Json]] = defaultdict(list)
    for agent, framework, answer, at in asked.values_list("agent", "framework__mesos_id", "answer", "changed_at"):
        answers[agent].append(
            {"status": answer or "UNKNOWN", "framework_id": wrapped(framework), "timestamp": nanoseconds(at)}
        )
    statuses = (
        (machine, [answer for agent in sorted(schedule.roster.agents_of(machine)) for answer in answers[agent]])
        for machine in draining
    )
    return pruned(
        {
            "draining_machines": [pruned({"id": machine.to_json(), "statuses": its}) for machine, its in statuses],
            "down_machines": [machine.to_json() for machine in down],
        }
    )
