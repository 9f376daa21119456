"""The members of an ACCEPT. Only what Mesos answers with 400 is read here; the rest is judged task by task."""

import math
import re
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, model_validator

from allocation.errors import BadInput
from cluster.mesos_json.loose import AnyId, Json, Many, Message, Seconds, Text, known

MOST_TASKS = 10_000
DEEPEST = 32
LONGEST_GRACE = 7 * 86_400.0


class KillPolicy(Message):
    grace_period: Seconds | None = None

    def seconds_or(self, default: float) -> float:
        return default if self.grace_period is None else min(max(self.grace_period, 0), LONGEST_GRACE)


class TaskInfo(Message):
    name: Text
    task_id: AnyId
    agent_id: AnyId
    written: Json

    @model_validator(mode="before")
    @classmethod
    def _keep(cls, written: object) -> object:
        return {**written, "written": written} if isinstance(written, dict) else written


class _Launch(Message):
    task_infos: Many[TaskInfo] = Field((), max_length=MOST_TASKS)


class _TaskGroup(Message):
    tasks: Many[TaskInfo] = Field((), max_length=MOST_TASKS)


class _LaunchGroup(Message):
    executor: Json
    task_group: _TaskGroup


class _Resources(Message):
    resources: Any = ()


class OperationType(StrEnum):
    LAUNCH = "LAUNCH"
    LAUNCH_GROUP = "LAUNCH_GROUP"
    RESERVE = "RESERVE"
    UNRESERVE = "UNRESERVE"


class Operation(Message):
    type: Annotated[OperationType | None, known(OperationType)] = None
    id: AnyId | None = None
    launch: _Launch = _Launch()
    launch_group: _LaunchGroup | None = None
    reserve: _Resources = _Resources()
    unreserve: _Resources = _Resources()

    def tasks(self) -> tuple[TaskInfo, ...]:
        if self.type == OperationType.LAUNCH_GROUP and self.launch_group:
            return self.launch_group.task_group.tasks
        return self.launch.task_infos if self.type == OperationType.LAUNCH else ()


def storable(written: Any, depth: int = 0) -> Any:
    """Without its nulls. Refuses what JSON allows and a database does not."""
    if depth > DEEPEST:
        raise BadInput(f"is nested more than {DEEPEST} deep")
    match written:
        case dict():
            return {storable(key): storable(value, depth + 1) for key, value in written.items() if value is not None}
        case list():
            return [storable(item, depth + 1) for item in written if item is not None]
        case str() if re.search("[\x00\ud800-\udfff]", written):
            raise BadInput("cannot contain a NUL character, or anything that is not valid UTF-8")
        case float() if not math.isfinite(written):
            raise BadInput("has a number that is not finite")
    return written
