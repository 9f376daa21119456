"""What a framework says of itself."""

from typing import Annotated

from pydantic import Field

from allocation.errors import BadInput, quoted, read_field
from cluster.frameworks.models import Capability
from cluster.mesos_json.loose import (
    AnyId,
    Json,
    Labels,
    Many,
    Message,
    Text,
    check_id,
    known,
    labels_json,
    pruned,
    to_bytes,
    wrapped,
)
from cluster.mesos_json.roles import ANY_ROLE, role_in

MOST_ROLES = 1000
MOST_INFO_BYTES = 256 * 1024


class _Capability(Message):
    type: Annotated[str | None, known(Capability)] = None


class FrameworkInfo(Message):
    user: Text
    name: Text
    id: AnyId = ""
    role: Text | None = None
    roles: Many[Text] = Field((), max_length=MOST_ROLES)
    principal: Text | None = None
    failover_timeout: float = 0
    checkpoint: bool = False
    hostname: Text | None = None
    webui_url: Text | None = None
    labels: Labels = ()
    capabilities: Many[_Capability] = ()

    def capability_names(self) -> list[str]:
        return list(dict.fromkeys(capability.type for capability in self.capabilities if capability.type))

    def checked_roles(self) -> list[str]:
        """By Evenhand's names. Raises `BadInput` for whatever Mesos finds wrong only after it has read the call."""
        if self.id:
            read_field("id", lambda _: check_id(self.id), self.id)
        if len(to_bytes(self.to_json(self.id))) > MOST_INFO_BYTES:
            raise BadInput(f"a FrameworkInfo has at most {MOST_INFO_BYTES:,} bytes")
        if Capability.MULTI_ROLE not in self.capability_names():
            if self.roles:
                raise BadInput("needs the capability MULTI_ROLE; without it, give one 'role'", field="roles")
            return [role_in(ANY_ROLE if self.role is None else self.role)]
        if self.role is not None:
            raise BadInput("cannot go with the capability MULTI_ROLE; give 'roles'", field="role")
        roles = [role_in(role) for role in self.roles]
        if repeated := next((role for role in roles if roles.count(role) > 1), None):
            raise BadInput(f"names {quoted(repeated)} twice", field="roles")
        return roles

    def to_json(self, id: str) -> Json:
        capabilities = self.capability_names()
        return pruned(
            {
                "id": wrapped(id),
                "user": self.user,
                "name": self.name,
                "role": None if Capability.MULTI_ROLE in capabilities else self.role or ANY_ROLE,
                "roles": list(self.roles),
                "principal": self.principal,
                "failover_timeout": max(self.failover_timeout, 0.0),
                "checkpoint": self.checkpoint,
                "hostname": self.hostname,
                "webui_url": self.webui_url,
                "labels": labels_json(self.labels),
                "capabilities": [{"type": name} for name in capabilities],
            }
        )
