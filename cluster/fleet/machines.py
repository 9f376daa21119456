"""Mesos names machines by hostname and ip, before they are agents too. This says which agents they are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from django.utils import timezone

from allocation.documents.calendar import MaintenanceDocument
from cluster.cycles.changes import configuration_change
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.states import not_over


class Machine(NamedTuple):
    hostname: str = ""
    ip: str = ""

    @classmethod
    def of(cls, stored: Mapping[str, str]) -> "Machine":
        return cls(stored.get("hostname", ""), stored.get("ip", ""))

    def to_json(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if value}

    def folded(self) -> "Machine":
        return Machine(self.hostname.lower(), self.ip)

    def __str__(self) -> str:
        return f"{self.hostname} ({self.ip})" if self.hostname and self.ip else self.hostname or self.ip


class Roster:
    """Some agents, by what a machine may say of them."""

    def __init__(self, agents: Iterable[tuple[int, str, list[str]]]) -> None:
        """Each is an id, a name and addresses."""
        self.names: dict[int, str] = {}
        self._ids: defaultdict[Machine, set[int]] = defaultdict(set)
        for id, name, addresses in agents:
            self.names[id] = name
            self._ids[Machine(name.lower())].add(id)
            for ip in addresses:
                self._ids[Machine("", ip)].add(id)
                self._ids[Machine(name.lower(), ip)].add(id)
            if not addresses:
                self._ids[Machine(name.lower(), "*")].add(id)

    @classmethod
    def load(cls) -> "Roster":
        return cls(Agent.objects.order_by().values_list("id", "name", "addresses"))

    def agents_of(self, *machines: Machine) -> set[int]:
        """An agent that has told no address is known by its name alone."""
        keys = (key for machine in machines for key in (machine.folded(), Machine(machine.hostname.lower(), "*")))
        return {id for key in keys for id in self._ids.get(key, ())}


def machines_in(window: MaintenanceWindow) -> list[Machine]:
    return [Machine.of(stored) for stored in window.machines]


def take_machines(window: MaintenanceWindow, document: MaintenanceDocument) -> set[int]:
    """Gives the window, unsaved, the document's machines. Returns the agents of those that are new to it."""
    machines = [Machine(machine.hostname, machine.ip) for machine in document.machines]
    new = set(machines).difference(machines_in(window))
    window.machines, window.down = [machine.to_json() for machine in machines], document.down
    return Roster.load().agents_of(*new) if new else set()


def machine_fields(window: MaintenanceWindow) -> dict[str, object]:
    """What its document has beyond the usual."""
    return {name: value for name, value in {"machines": window.machines, "down": window.down}.items() if value}


def join_windows(agent: Agent) -> None:
    """For an agent that is new, or has a new name or address: it enters the windows that were waiting for it."""
    roster = Roster([(agent.pk, agent.name, agent.addresses)])
    windows = MaintenanceWindow.objects.filter(not_over(timezone.now())).exclude(machines=[]).exclude(agents=agent)
    if waiting := [window for window in windows if roster.agents_of(*machines_in(window))]:
        with configuration_change():
            agent.windows.add(*waiting)
