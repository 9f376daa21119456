"""The calls that a scheduler sends."""

import base64
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from allocation.errors import BadInput
from cluster.frameworks.infos import MOST_ROLES, FrameworkInfo
from cluster.frameworks.offers import refusal_seconds
from cluster.frameworks.task_infos import MOST_TASKS, KillPolicy, Operation
from cluster.mesos_json.loose import AnyId, Base64, Many, Message, Text, known

MOST_IDS = 100_000
MOST_OPERATIONS = 10_000
MOST_MESSAGE_BYTES = 2**20


class CallType(StrEnum):
    SUBSCRIBE = "SUBSCRIBE"
    TEARDOWN = "TEARDOWN"
    ACCEPT = "ACCEPT"
    DECLINE = "DECLINE"
    ACCEPT_INVERSE_OFFERS = "ACCEPT_INVERSE_OFFERS"
    DECLINE_INVERSE_OFFERS = "DECLINE_INVERSE_OFFERS"
    REVIVE = "REVIVE"
    SUPPRESS = "SUPPRESS"
    KILL = "KILL"
    SHUTDOWN = "SHUTDOWN"
    ACKNOWLEDGE = "ACKNOWLEDGE"
    ACKNOWLEDGE_OPERATION_STATUS = "ACKNOWLEDGE_OPERATION_STATUS"
    RECONCILE = "RECONCILE"
    RECONCILE_OPERATIONS = "RECONCILE_OPERATIONS"
    MESSAGE = "MESSAGE"
    REQUEST = "REQUEST"
    UPDATE_FRAMEWORK = "UPDATE_FRAMEWORK"


_NEED_NO_MEMBER = (CallType.TEARDOWN, CallType.REVIVE, CallType.SUPPRESS, CallType.REQUEST)


def _uuid(given: bytes) -> bytes:
    if len(given) != 16:
        raise BadInput("must be 16 bytes, in base64")
    return given


def _unwrapped(written: object) -> object:
    """pymesos sends an operation's back as it came."""
    return written.get("value") if isinstance(written, dict) else written


class _Credential(Message):
    principal: Text = ""
    secret: Text = Field("", repr=False)


class Description(Message):
    framework_info: FrameworkInfo
    suppressed_roles: Many[Text] = Field((), max_length=MOST_ROLES)


class Subscribe(Description):
    credentials: Many[_Credential] = ()


class _Filters(Message):
    refuse_seconds: float | None = Field(None, allow_inf_nan=True)


class Answer(Message):
    offer_ids: Many[AnyId] = Field((), max_length=MOST_IDS)
    inverse_offer_ids: Many[AnyId] = Field((), max_length=MOST_IDS)
    filters: _Filters = _Filters()

    @property
    def seconds(self) -> float:
        return refusal_seconds(self.filters.refuse_seconds)


class Accept(Answer):
    operations: Many[Operation] = Field((), max_length=MOST_OPERATIONS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(len(operation.tasks()) for operation in self.operations) > MOST_TASKS:
            raise BadInput(f"launches more than {MOST_TASKS:,} tasks")
        return self


class Roles(Message):
    roles: Many[Text] = Field((), max_length=MOST_ROLES)


class TaskName(Message):
    task_id: AnyId
    agent_id: AnyId | None = None


class Kill(TaskName):
    kill_policy: KillPolicy = KillPolicy()


class Shutdown(Message):
    executor_id: AnyId
    agent_id: AnyId


class Relay(Shutdown):
    data: Base64

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.data) > MOST_MESSAGE_BYTES:
            raise BadInput(f"has at most {MOST_MESSAGE_BYTES:,} bytes", field="data")
        return self


class _Receipt(Message):
    uuid: Annotated[Base64, AfterValidator(_uuid), BeforeValidator(_unwrapped)]

    @property
    def uuid_text(self) -> str:
        return base64.b64encode(self.uuid).decode()


class Acknowledge(_Receipt):
    agent_id: AnyId
    task_id: AnyId


class AcknowledgeOperation(_Receipt):
    operation_id: AnyId


class Reconcile(Message):
    tasks: Many[TaskName] = Field((), max_length=MOST_IDS)


class _OperationName(Message):
    operation_id: AnyId
    agent_id: AnyId | None = None


class ReconcileOperations(Message):
    operations: Many[_OperationName] = Field((), max_length=MOST_IDS)


class Call(Message):
    type: Annotated[CallType | None, known(CallType)] = None
    framework_id: AnyId | None = None
    subscribe: Subscribe | None = None
    accept: Accept | None = None
    decline: Answer | None = None
    accept_inverse_offers: Answer | None = None
    decline_inverse_offers: Answer | None = None
    revive: Roles = Roles()
    suppress: Roles = Roles()
    kill: Kill | None = None
    shutdown: Shutdown | None = None
    acknowledge: Acknowledge | None = None
    acknowledge_operation_status: AcknowledgeOperation | None = None
    reconcile: Reconcile | None = None
    reconcile_operations: ReconcileOperations | None = None
    message: Relay | None = None
    update_framework: Description | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.type is None:
            raise BadInput("is required, and must be a call of the scheduler API, such as SUBSCRIBE", field="type")
        if self.type not in _NEED_NO_MEMBER and self.member is None:
            raise BadInput("is required", field=self.type.lower())
        if self.type == CallType.SUBSCRIBE:
            if (self.framework_id or "") != self.member.framework_info.id:
                raise BadInput("differs from 'subscribe.framework_info.id'", field="framework_id")
        elif self.framework_id is None:
            raise BadInput("is required", field="framework_id")
        return self

    @property
    def member(self) -> Any:
        return getattr(self, str(self.type).lower(), None)
