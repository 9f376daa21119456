"""Findings as a configuration document, and a list of what it cannot hold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from allocation.amounts import PORTS, describe
from allocation.documents.calendar import MaintenanceDocument, ReservationDocument
from allocation.documents.fields import LAST_YEAR
from allocation.documents.sharing import RoleDocument
from allocation.errors import BadInput
from allocation.marks import marking_of
from allocation.names import DEFAULT_ROLE
from allocation.parcels import PLAIN, Origin, Parcel
from allocation.resources import Resources, parse_resources, total
from cluster.cli.client import Reply
from cluster.cli.moving_in.findings import Findings, MesosAgent
from cluster.mesos_json.loose import Json, listed, pruned
from cluster.mesos_json.maintenance import MachineId, Window
from cluster.mesos_json.resources import parse_parcel
from cluster.mesos_json.roles import ANY_ROLE, role_in
from cluster.moments import iso, time_at

REASON = "Imported from Mesos"
_LAST_SECOND = (LAST_YEAR - 1970) * 365 * 86_400


class Omission(NamedTuple):
    what: str
    why: str


class Entry(NamedTuple):
    title: str
    fields: Json


class Hostnames:
    """Which agent a Mesos hostname means: the same in any letter case, or the same but for one having a domain."""

    def __init__(self, names: Iterable[str], hostnames: Iterable[str], chosen: Mapping[str, str]) -> None:
        self._chosen = {hostname.lower(): name for hostname, name in chosen.items()}
        self._named: defaultdict[str, list[str]] = defaultdict(list)
        self._qualified: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self._named[name.lower()].append(name)
            self._qualified[_short(name)].append(name)
        self._rivals: defaultdict[str, set[str]] = defaultdict(set)
        for hostname in hostnames:
            self._rivals[_short(hostname)].add(hostname.lower())

    def agent_for(self, hostname: str) -> str | None:
        folded, short = hostname.lower(), _short(hostname)
        if folded in self._chosen or hostname in self._named[folded]:
            return self._chosen.get(folded, hostname)
        nearly = self._qualified[short] if short == folded else self._named[short]
        names = self._named[folded] or (nearly if len(self._rivals[short]) <= 1 else [])
        return names[0] if len(names) == 1 else None


def _short(hostname: str) -> str:
    first = hostname.lower().partition(".")[0]
    return hostname.lower() if first.isdigit() else first


class Translation:
    """`agents` and `reservations` are what the cluster has, as REST lists them."""

    def __init__(
        self, findings: Findings, agents: list[Reply], reservations: list[Reply], chosen: Mapping[str, str], now: float
    ) -> None:
        self.sections: dict[str, list[Entry]] = {"roles": [], "reservations": [], "maintenance": []}
        self.omissions: list[Omission] = []
        self.warnings: list[str] = []
        self._findings, self._now = findings, now
        self._agents = {agent["name"]: agent for agent in agents}
        machines = [*findings.down, *(machine for window in findings.windows for machine in window.machine_ids)]
        hostnames = [*(agent.hostname for agent in findings.agents.values()), *(each.hostname for each in machines)]
        self._hostnames = Hostnames(self._agents, hostnames, chosen)
        self._standing: defaultdict[tuple[str, Origin], list[Reply]] = defaultdict(list)
        for row in reservations:
            if row["agent"] and not row["start"] and not row["end"]:
                document = _document_of(row)
                self._standing[row["agent"], Origin(document.role, document.mark)].append(row)
        self._add_reservations()
        self._add_roles()
        self._add_windows()

    def document(self) -> Json:
        return {name: [entry.fields for entry in entries] for name, entries in self.sections.items() if entries}

    def leave_out(self, section: str, position: int, why: str) -> None:
        self._omit(self.sections[section].pop(position).title, why)

    def _omit(self, what: str, why: object) -> None:
        self.omissions.append(Omission(what, str(why)))

    def _add_roles(self) -> None:
        found, roles = self._findings, dict[str, Json]()
        for written in sorted(found.roles, key=lambda role: role == ANY_ROLE):
            quota = found.quotas.get(written) or found.old_quotas.get(written)
            fields = pruned({"weight": found.weights.get(written)}) | (quota._asdict() if quota and any(quota) else {})
            if written == ANY_ROLE and fields in ({}, {"weight": 1}):
                continue
            try:
                name = RoleDocument.parse({"name": role_in(written), **fields}).name
                if name in roles:
                    raise BadInput(f"it is the role {DEFAULT_ROLE!r} here, and Mesos has one of that name too")
                roles[name] = fields
            except BadInput as error:
                self._omit(f"role {written}", error)
        for entry in self.sections["reservations"]:
            roles.setdefault(entry.fields["role"], {})
        self.sections["roles"] = [Entry(f"role {name}", {"name": name, **roles[name]}) for name in sorted(roles)]

    def _add_reservations(self) -> None:
        wanted: defaultdict[str, Parcel] = defaultdict(Parcel)
        for agent in self._findings.agents.values():
            name, what = self._hostnames.agent_for(agent.hostname), f"the reservations on {agent.hostname}"
            if agent.resources is None and agent.has_reservations:
                self._omit(what, "that answer has only their sums; save /slaves or GET_AGENTS")
            elif agent.resources and name is None:
                self._omit(what, "no agent has that name; run this again once it has joined, or give --agent")
            elif agent.resources and name is not None:
                wanted[name] += Parcel.of(part for entry in agent.resources for part in self._parts(entry, agent))
        for name, parcel in sorted(wanted.items()):
            room = Parcel.of([(PLAIN, parse_resources(self._agents[name]["resources"]))])
            for origin, part in parcel.parts.items():
                title = f"the reservation of {describe(part.countable())} for {origin.role} on {name}"
                if self._agents[name]["state"] == "unreachable":
                    self._omit(title, "the agent is unreachable; run this again once it is back")
                elif lacking := Parcel({PLAIN: part}) - room:
                    names = ", ".join(sorted(lacking.flat().countable()))
                    self._omit(title, f"here the agent is short of {names}")
                else:
                    room -= Parcel({PLAIN: part})
                    self._add_reservation(title, name, origin, part)

    def _parts(self, entry: Json, agent: MesosAgent) -> Iterable[tuple[Origin, Resources]]:
        what, entry = f"{entry.get('name')} on {agent.hostname}", dict(entry)
        if any(entry.pop(key, None) is not None for key in ("disk", "shared", "provider_id")):
            entry = {key: value for key, value in entry.items() if key not in ("shared", "provider_id")}
            self._omit(f"the volume or disk source of {what}", "there are no volumes here; its room is reserved")
        if len(stack := listed(entry.get("reservations"))) > 1:
            entry = {key: value for key, value in entry.items() if key not in ("role", "reservation")}
            entry["reservations"] = stack[-1:]
            self._omit(f"the stacking of {what}", "it is reserved for the last role alone")
        try:
            parcel = parse_parcel(entry)
            if parcel.flat().sets or parcel.flat().ranges.keys() - {PORTS}:
                raise BadInput("only scalars and ports can be reserved")
        except BadInput as error:
            self._omit(f"the reserved {what}", error.problems[0].message)
            return []
        return [(origin, part) for origin, part in parcel.parts.items() if origin.role]

    def _add_reservation(self, title: str, agent: str, origin: Origin, part: Resources) -> None:
        standing = self._standing[agent, origin]
        parts = [_resources_of(row) for row in standing]
        is_lone = len(standing) == 1 and not standing[0]["declared"] and standing[0]["count"] == 1
        is_resizable = is_lone and (parts[0].scalars.keys(), parts[0].ranges) == (part.scalars.keys(), part.ranges)
        if standing and not is_resizable:
            if total(parts) != part:
                ids = ", ".join(str(row["id"]) for row in standing)
                self._omit(title, f"it is here already with other resources (reservation {ids}); change that instead")
            return
        principal, labels = marking_of(origin.mark)
        marking = {"principal": principal, "labels": [{"key": key, "value": value} for key, value in labels]}
        fields = {"role": origin.role, "agent": agent, "resources": part.to_map(), "static": not origin.mark or None}
        self.sections["reservations"].append(Entry(title, pruned(fields | marking)))

    def _add_windows(self) -> None:
        for window in self._findings.windows:
            self._add_window(window)
        for machine in self._findings.down:
            self._add_machines(f"the DOWN state of {machine.hostname or machine.ip}", [machine], {"down": True})

    def _add_window(self, window: Window) -> None:
        start, duration = window.unavailability.start / 10**9, window.unavailability.duration
        end = None if duration is None or start + duration / 10**9 > _LAST_SECOND else start + duration / 10**9
        names = [machine.hostname or machine.ip for machine in window.machine_ids]
        title = f"the window of {', '.join(names[:3])}{' and others' if names[3:] else ''}"
        if end is not None and end <= self._now:
            self._omit(title, "its time is over, and here a window closes by the clock")
        elif not 0 <= start <= _LAST_SECOND:
            self._omit(title, f"it does not start between 1970 and {LAST_YEAR}")
        else:
            self._add_machines(
                title, window.machine_ids, pruned({"start": iso(time_at(start)), "end": iso(time_at(end))})
            )
            if start <= self._now and not self._findings.down.keys() >= set(window.machine_ids):
                self.warnings.append(f"{title} has begun. Here a window opens by the clock, so its agents are emptied.")

    def _add_machines(self, title: str, machines: Iterable[MachineId], fields: Json) -> None:
        """A machine that has a hostname is known by that alone: its agent may reach this server from another ip."""
        named, agents = dict[str, Json](), dict[str, None]()
        for machine in machines:
            if agent := machine.hostname and self._hostnames.agent_for(machine.hostname):
                agents[agent] = None
            hostname = machine.hostname if not agent or agent.lower() == machine.hostname.lower() else agent
            named[hostname.lower() or machine.ip] = {"hostname": hostname} if hostname else {"ip": machine.ip}
        fields = {"machines": list(named.values()), "agents": list(agents), "reason": REASON, **fields}
        try:
            MaintenanceDocument.parse(fields)
        except BadInput as error:
            self._omit(title, error)
        else:
            self.sections["maintenance"].append(Entry(title, fields))


def _document_of(row: Reply) -> ReservationDocument:
    return ReservationDocument.parse({name: row[name] for name in ReservationDocument.model_fields if name in row})


def _resources_of(row: Reply) -> Resources:
    document = _document_of(row)
    amounts = {name: amount * document.count for name, amount in document.resources.items()}
    return Resources.of(amounts | {PORTS: document.ports})
