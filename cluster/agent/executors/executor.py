"""One executor: its process, its subscription, and the tasks and messages that pass through it."""

import logging
import math
import time
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Struct

from cluster.agent.attempt import Attempt
from cluster.agent.executors.calls import ONGOING, Refused, Status, encoded
from cluster.agent.executors.handed import HandedTask
from cluster.agent.executors.stream import Event, Stream
from cluster.agent.protocol import AttemptId, End, ExecutorTerms, Message, Stop
from cluster.agent.records import Record

logger = logging.getLogger(__name__)

SUBSCRIBE_SECONDS = 60.0
REPORTING_SECONDS = 3.0  # an executor that uses all of a task's grace still has to say that the task has gone
MOST_WAITING_BYTES = 64 * 1024**2  # of a task's updates, and of messages in each direction
MOST_WAITING_MESSAGES = 10_000

_KILLED_EARLY = End(
    stopped=True, message="Stopped before its executor had it.", reason="REASON_TASK_KILLED_DURING_LAUNCH"
)
_GROUP_BROKEN = End(message="Its group could not start whole.", reason="REASON_TASK_KILLED_DURING_LAUNCH")
_NEVER_ARRIVED = End(lost=True, message="It did not reach its executor.", reason="REASON_AGENT_RESTARTED")
_NO_RECORD = End(lost=True, message="The agent could not keep a record of it; is its disk full?")


class Facts(Struct, frozen=True):
    """What is fixed at its start."""

    framework: str
    id: str
    uid: int
    port: int
    terms: ExecutorTerms

    def keep_in(self, record: Record) -> None:
        (record.executor_folder / "tasks").mkdir(parents=True)
        (record.executor_folder / "facts").write_bytes(msgspec.json.encode(self))

    @classmethod
    def of(cls, record: Record) -> "Facts":
        return msgspec.json.decode((record.executor_folder / "facts").read_bytes(), type=cls)


class Mailbox:
    """Messages are best effort: what does not fit is dropped."""

    def __init__(self) -> None:
        self.messages = deque[Message]()
        self._bytes = 0

    def add(self, message: Message) -> None:
        if len(self.messages) < MOST_WAITING_MESSAGES and self._bytes < MOST_WAITING_BYTES:
            self.messages.append(message)
            self._bytes += len(message.data)

    def take_through(self, number: float) -> list[Message]:
        taken = []
        while self.messages and self.messages[0].number <= number:
            taken.append(self.messages.popleft())
            self._bytes -= len(taken[-1].data)
        return taken


class Executor:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.facts = Facts.of(attempt.record)
        self._folder = attempt.record.executor_folder
        found = filter(None, map(HandedTask.read, list((self._folder / "tasks").iterdir())))
        self.tasks = {task.attempt: task for task in sorted(found, key=lambda task: task.attempt)}
        self._by_id = {task.id: task for task in self.tasks.values()}
        self.heard = max((int(mark.suffix[1:]) for mark in self._folder.glob("heard.*")), default=0)
        self.inbox, self.outbox = Mailbox(), Mailbox()
        self.has_subscribed = False
        self._last_said = 0
        self._stream: Stream | None = None
        self._absent_since = math.inf
        self._is_dismissed = False

    def hand_over(self, infos: Mapping[AttemptId, dict[str, Any]], *, as_group: bool) -> None:
        """All of it or, with `OSError`, none."""
        group = tuple(infos) if as_group else ()
        new: list[HandedTask] = []
        try:
            for attempt, info in infos.items():
                if attempt not in self.tasks:
                    new.append(HandedTask.create(self._folder / "tasks", attempt, info, group))
        except OSError:
            for task in new:
                task.remove()
            raise
        for task in new:
            self.tasks[task.attempt] = self._by_id[task.id] = task
        if self.attempt.end:
            self._fail_tasks(self.attempt.end)
        self._launch(new)

    def kill(self, task: HandedTask, order: Stop) -> None:
        task.kill_at, task.deadline = order.kill_at, time.monotonic() + order.seconds_left
        if task.unsent:
            task.give_up(_KILLED_EARLY)
            self._break_up(task.group)
        else:
            self._send_kill(task)

    def close(self, task: HandedTask) -> None:
        """The server wants to hear no more of it."""
        task.deadline = 0
        self._send_kill(task)
        task.remove()
        del self.tasks[task.attempt]
        if self._by_id.get(task.id) is task:
            del self._by_id[task.id]

    def stop(self, order: Stop) -> None:
        self.attempt.kill_at = order.kill_at
        self._dismiss(End(stopped=True), min(order.seconds_left, self.facts.terms.shutdown_seconds))

    def end_for(self, message: str, reason: str, *, lost: bool = False) -> None:
        if not self._is_dismissed:
            logger.warning("Ending the executor that is task %d: %s", self.attempt.record.attempt.task, message)
        self._dismiss(End(lost=lost, message=message, reason=reason), self.facts.terms.shutdown_seconds)

    def pass_on(self, message: Message) -> None:
        if message.number > self.heard:
            with suppress(OSError):  # the next agent might then deliver it again
                (self._folder / f"heard.{message.number}").touch()
                (self._folder / f"heard.{self.heard}").unlink(missing_ok=True)
            self.heard = message.number
            self.inbox.add(message)
            self._empty_inbox()

    def subscribe(self, stream: Stream, has: Collection[str], updates: Iterable[Status]) -> None:
        """`has` are the tasks that it was sent and has yet to have an update acknowledged for."""
        self.disconnect()
        self._stream, self.has_subscribed, self._absent_since = stream, True, math.inf
        self._send({"type": "SUBSCRIBED", "subscribed": self.facts.terms.greeting})
        for status in updates:
            with suppress(Refused):  # it is not acknowledged, so the executor keeps it
                self.update(status)
        for task in self.tasks.values():
            if not (task.unsent or task.uuids or task.id in has):
                task.give_up(_NEVER_ARRIVED)  # or the executor forgot to say; either way it is never sent twice
            elif task.kill_at is not None:
                self._send_kill(task)
        if self._is_dismissed:
            self._send({"type": "SHUTDOWN"})
        self._launch(list(self.tasks.values()))
        self._empty_inbox()

    def disconnect(self) -> None:
        if self._stream:
            self._stream.close()

    def update(self, status: Status) -> None:
        task = self._by_id.get(status.task_id.value)
        if task and not task.unsent:
            if status.state in ONGOING and task.untold_bytes > MOST_WAITING_BYTES:
                raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, "Too many updates of this task wait for the server")
            try:
                task.note_status(msgspec.to_builtins(status))
            except OSError as error:
                raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"The agent cannot keep the update: {error}") from None
        member = {"task_id": {"value": status.task_id.value}, "uuid": status.uuid}
        self._send({"type": "ACKNOWLEDGED", "acknowledged": member})

    def say(self, data: bytes) -> None:
        """Numbered by the clock, so that the numbers go on rising under the next agent."""
        self._last_said = max(self._last_said + 1, time.time_ns())
        self.outbox.add(Message(self.attempt.record.attempt, self._last_said, data))

    def tend(self, now: float) -> None:
        """Call it whenever its process has been looked at."""
        if self.attempt.end:
            self.disconnect()
            self._fail_tasks(self.attempt.end)
            return
        if self.attempt.has_begun and not self._is_listening():
            self._absent_since = min(self._absent_since, now)
        if self._is_dismissed:
            return
        if now > self._absent_since + SUBSCRIBE_SECONDS:
            again = "RE" if self.has_subscribed else ""
            message = f"The executor did not subscribe within {SUBSCRIBE_SECONDS:g} s."
            self.end_for(message, f"REASON_EXECUTOR_{again}REGISTRATION_TIMEOUT")
        elif any(task.end is None and now > task.deadline + REPORTING_SECONDS for task in self.tasks.values()):
            self.end_for("The executor was ended, since it did not stop a task in time.", "REASON_EXECUTOR_TERMINATED")

    def _dismiss(self, verdict: End, seconds: float) -> None:
        """One that cannot be told gets SIGTERM."""
        if self.attempt.end is None:
            if self._is_listening():
                self.attempt.allow(seconds)
                if not self._is_dismissed:
                    self._send({"type": "SHUTDOWN"})
            self.attempt.condemn(verdict, seconds)
            self._is_dismissed = True

    def _fail_tasks(self, end: End) -> None:
        message = end.message if end.reason or end.lost else "Its executor ended."
        reason = end.reason or "REASON_EXECUTOR_TERMINATED"
        for task in self.tasks.values():
            if task.kill_at is None:
                task.give_up(End(lost=end.lost, message=message, reason=reason))
            else:
                task.give_up(End(stopped=True))

    def _launch(self, tasks: Iterable[HandedTask]) -> None:
        for task in tasks if self._is_listening() and not self._is_dismissed else ():
            if task.unsent and task.end is None:
                self._launch_whole(task)

    def _launch_whole(self, task: HandedTask) -> None:
        members = [self.tasks[attempt] for attempt in task.group if attempt in self.tasks] or [task]
        infos = [member.unsent for member in members if member.unsent and member.end is None]
        if len(infos) < len(task.group):
            self._break_up(task.group)
            return
        try:
            for member in members:
                member.note_sending()
        except OSError:
            for member in members:
                member.give_up(_NO_RECORD)
            return
        if task.group:
            group: dict[str, Any] = {"task_group": {"tasks": infos}}
            self._send({"type": "LAUNCH_GROUP", "launch_group": group})
        else:
            self._send({"type": "LAUNCH", "launch": {"task": infos[0]}})

    def _break_up(self, group: Iterable[AttemptId]) -> None:
        for attempt in group:
            if attempt in self.tasks:
                self.tasks[attempt].give_up(_GROUP_BROKEN)

    def _send_kill(self, task: HandedTask) -> None:
        if task.end is None and not task.unsent:
            grace = {"nanoseconds": int(max(task.deadline - time.monotonic(), 0) * 1e9)}
            self._send(
                {"type": "KILL", "kill": {"task_id": {"value": task.id}, "kill_policy": {"grace_period": grace}}}
            )

    def _empty_inbox(self) -> None:
        if self._stream and self._stream.is_open:
            for message in self.inbox.take_through(math.inf):
                if not self._stream.is_backed_up():
                    self._send({"type": "MESSAGE", "message": {"data": encoded(message.data)}})

    def _is_listening(self) -> bool:
        return self._stream is not None and self._stream.is_open

    def _send(self, event: Event) -> None:
        if self._stream:
            self._stream.put(event)
