"""Passing on to frameworks what an agent says of their tasks and executors. A repeat changes nothing."""

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from cluster.agent.protocol import Message, Update
from cluster.fleet.ids import agent_id
from cluster.frameworks.models import LIVE, Executor, ExecutorTask, TaskState
from cluster.frameworks.notices import event, notify
from cluster.frameworks.statuses import Status, record_statuses
from cluster.mesos_json.loose import wrapped
from cluster.workloads.logs import Piece, append_logs, log_lengths
from cluster.workloads.models import State, Task

LONGEST_LOGGED_MESSAGE = 10_000


def record_updates(updates: Mapping[int, Sequence[Update]], revision: int, now: datetime) -> None:
    """By the ids of tasks that are known to run on the agent that says so."""
    statuses: list[Status] = []
    heard, last_words = [], {}
    tasks = Task.objects.filter(id__in=updates, job__launch__isnull=False).order_by()
    columns = ("job__launch__state", "job__handed__executor", "job__handed__executor__is_default")
    for task, job, state, executor, is_default, last in tasks.values_list(
        "id", "job", *columns, "job__handed__last_heard"
    ):
        if executor is None or is_default:
            statuses += _of_a_command(job, state, updates[task])
        elif new := [update for update in updates[task] if update.number > last and _state_in(update)]:
            said = [Status(job, TaskState(update.status["state"]), more=_storable(update.status)) for update in new]
            statuses += said
            heard.append(ExecutorTask(job_id=job, executor_id=executor, last_heard=new[-1].number))
            if said[-1].state not in LIVE and (message := said[-1].more.get("message")):
                last_words[task] = f"[evenhand: its executor reported {said[-1].state}]\n{message}"
    ExecutorTask.objects.bulk_create(heard, update_conflicts=True, unique_fields=["job"], update_fields=["last_heard"])
    record_statuses(statuses, revision, now)
    _add_to_logs(last_words)


def relay_messages(agent_pk: int, messages: Sequence[Message]) -> None:
    running = Executor.objects.filter(agent=agent_pk, job__tasks__state=State.RUNNING)
    rows = running.filter(job__tasks__in={message.executor.task for message in messages})
    for task, job, framework, id, last in rows.values_list("job__tasks", "job", "framework", "mesos_id", "last_heard"):
        if new := [message for message in messages if message.executor.task == task and message.number > last]:
            sender = {"agent_id": wrapped(agent_id(agent_pk)), "executor_id": wrapped(id)}
            members = (sender | {"data": base64.b64encode(message.data).decode()} for message in new)
            notify((framework, event("MESSAGE", member)) for member in members)
            Executor.objects.filter(pk=job).update(last_heard=new[-1].number)


def _of_a_command(job: int, current: str, updates: Iterable[Update]) -> Iterator[Status]:
    """Its states only ever go forward, and its end is told from how its attempt ended."""
    ahead = LIVE[LIVE.index(TaskState(current)) + 1 :] if current in LIVE else ()
    return (Status(job, state) for state in map(_state_in, updates) if state and state in ahead)


def _state_in(update: Update) -> TaskState | None:
    state = update.status.get("state")
    return TaskState(state) if state in TaskState.values else None


def _storable(value: Any) -> Any:
    """PostgreSQL's JSON has no NUL, and one update that could not be stored would hold up all the agent's news."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


def _add_to_logs(words: Mapping[int, str]) -> None:
    if words:
        lengths = log_lengths({(task, 1) for task in words})
        texts = ((task, f"{text[:LONGEST_LOGGED_MESSAGE].rstrip()}\n") for task, text in words.items())
        append_logs(Piece(task, 1, lengths[task, 1], text.encode()) for task, text in texts)
