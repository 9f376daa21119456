"""What a master's answers say, v0 or v1, whole or as jq leaves them. Each is known by its keys alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from allocation.errors import BadInput, quoted
from cluster.mesos_json.loose import AnyId, Json, Many, Message, Text, listed
from cluster.mesos_json.maintenance import MachineId, Window
from cluster.mesos_json.quotas import QuotaConfig
from cluster.mesos_json.resources import Resource

V = TypeVar("V")

DEEPEST = 8
# Keys that only hold what is wanted. `value` is how PowerShell's ConvertTo-Json wraps a list.
_WRAPPERS = (
    *("get_state", "get_agents", "get_roles", "get_weights", "get_quota"),
    *("get_maintenance_schedule", "get_maintenance_status", "status", "schedule", "value"),
)


class Quota(NamedTuple):
    guarantee: dict[str, float]
    limit: dict[str, float]


class MesosAgent(NamedTuple):
    hostname: str
    resources: list[Json] | None  # none if the answer gave only sums
    has_reservations: bool


class _Weight(Message):
    role: Text
    weight: float


class _RoleQuota(Message):
    guarantee: dict[Text, float] = {}
    limit: dict[Text, float] | None = None


class _Role(Message):
    name: Text
    weight: float = 1
    quota: _RoleQuota | None = None


class _QuotaInfo(Message):
    role: Text
    guarantee: Many[Resource] = ()


class _Slave(Message):
    id: Text = ""
    hostname: Text
    reserved_resources: Json = {}
    reserved_resources_full: dict[Text, Many[Json]] | None = None


class _AgentInfo(Message):
    id: AnyId = ""
    hostname: Text
    resources: Many[Json] = ()


class _Agent(Message):
    agent_info: _AgentInfo
    total_resources: Many[Json] | None = None


@dataclass
class Findings:
    """Roles are by Mesos's names."""

    roles: dict[str, None] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    quotas: dict[str, Quota] = field(default_factory=dict)
    # From before guarantees and limits were apart, when one amount was both. Newer masters give both forms.
    old_quotas: dict[str, Quota] = field(default_factory=dict)
    agents: dict[str, MesosAgent] = field(default_factory=dict)
    windows: dict[Window, None] = field(default_factory=dict)
    down: dict[MachineId, None] = field(default_factory=dict)

    def read(self, answer: object, depth: int = 0) -> bool:
        """Whether it was of a known kind. An empty answer is."""
        if depth > DEEPEST or not isinstance(answer, dict | list):
            return False
        if isinstance(answer, list):
            known = [self.read(item, depth + 1) for item in answer]
            return all(known)
        lists = self._lists()
        for key in (key for key in lists if answer.get(key) is not None):
            for position, item in enumerate(listed(answer[key])):
                try:
                    lists[key](item)
                except BadInput as error:
                    inner, message = error.problems[0]
                    raise BadInput(message, field=f"{key}[{position}].{inner}".rstrip(".")) from None
        wrapped = [self.read(answer[key], depth + 1) for key in _WRAPPERS if key in answer]
        return not answer or any(wrapped) or bool(answer.keys() & lists.keys()) or self._read_item(answer)

    def _lists(self) -> dict[str, Callable[[Any], None]]:
        return {
            "roles": self._role,
            "weight_infos": self._weight,
            "configs": self._quota_config,
            "infos": self._quota_info,
            "slaves": self._slave,
            "agents": self._agent,
            "windows": self._window,
            "down_machines": lambda item: self.down.update({MachineId.parse(item): None}),
            "draining_machines": lambda item: None,
        }

    def _read_item(self, item: Json) -> bool:
        """One that has been taken out of its list."""
        kinds: list[tuple[set[str], Callable[[Any], None]]] = [
            ({"role", "weight"}, self._weight),
            ({"name", "weight"}, self._role),
            ({"role", "guarantee"}, self._quota_info),
            ({"role", "guarantees"}, self._quota_config),
            ({"role", "limits"}, self._quota_config),
            ({"hostname", "reserved_resources"}, self._slave),
            ({"hostname", "reserved_resources_full"}, self._slave),
            ({"agent_info"}, self._agent),
            ({"machine_ids"}, self._window),
        ]
        if read := next((read for keys, read in kinds if keys <= item.keys()), None):
            read(item)
        return read is not None

    def _weight(self, item: object) -> None:
        entry = _Weight.parse(item)
        self._note(self.weights, entry.role, entry.weight, "weight")

    def _role(self, item: object) -> None:
        role = _Role.parse(item)
        self._note(self.weights, role.name, role.weight, "weight")
        if role.quota and role.quota.limit is None:
            self._note_old_quota(role.name, role.quota.guarantee)
        elif role.quota:
            self._note_quota(role.name, role.quota.guarantee, role.quota.limit or {})

    def _quota_config(self, item: object) -> None:
        config = QuotaConfig.parse(item)
        self._note_quota(config.role, config.guarantees, config.limits)

    def _quota_info(self, item: object) -> None:
        info = _QuotaInfo.parse(item)
        self._note_old_quota(info.role, {entry.name: entry.scalar.value for entry in info.guarantee if entry.scalar})

    def _note_quota(self, role: str, guarantee: dict[str, float], limit: dict[str, float]) -> None:
        self._note(self.quotas, role, Quota(_nonzero(guarantee), limit), "quota")

    def _note_old_quota(self, role: str, amounts: dict[str, float]) -> None:
        self._note(self.old_quotas, role, Quota(_nonzero(amounts), _nonzero(amounts)), "quota")

    def _note(self, known: dict[str, V], role: str, value: V, what: str) -> None:
        self.roles[role] = None
        if known.setdefault(role, value) != value:
            raise BadInput(f"another answer gives the role {quoted(role)} another {what}; save them all at one time")

    def _slave(self, item: object) -> None:
        slave = _Slave.parse(item)
        full = slave.reserved_resources_full
        resources = None if full is None else [entry for entries in full.values() for entry in entries]
        self._note_agent(slave.id, MesosAgent(slave.hostname, resources, bool(slave.reserved_resources)))

    def _agent(self, item: object) -> None:
        agent = _Agent.parse(item)
        info, total = agent.agent_info, agent.total_resources
        entries = info.resources if total is None else total
        reserved = [entry for entry in entries if entry.get("reservations") or entry.get("role") not in (None, "*")]
        self._note_agent(info.id, MesosAgent(info.hostname, reserved, bool(reserved)))

    def _note_agent(self, id: str, agent: MesosAgent) -> None:
        known = self.agents.get(id or agent.hostname)
        if known is None or known.resources is None:
            self.agents[id or agent.hostname] = agent

    def _window(self, item: object) -> None:
        self.windows[Window.parse(item)] = None


def _nonzero(amounts: dict[str, float]) -> dict[str, float]:
    return {name: amount for name, amount in amounts.items() if amount}
