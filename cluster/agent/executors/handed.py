"""A task that was handed to an executor. It has no process: it is what the executor says of it."""

import math
import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cluster.agent.executors.calls import ONGOING
from cluster.agent.protocol import AttemptId, End, News, Update


class Entry(Struct, frozen=True, omit_defaults=True):
    """A line of its journal. The first has `info`."""

    info: dict[str, Any] | None = None
    group: tuple[AttemptId, ...] = ()  # all that start with it, itself among them
    sent: bool = False
    status: dict[str, Any] | None = None
    end: End | None = None


class HandedTask:
    """Everything is written to its journal before it is acted on, so the next agent knows what this one did."""

    def __init__(self, journal: Path, first: Entry) -> None:
        assert first.info is not None
        self._journal = journal
        self.attempt = AttemptId(*map(int, journal.name.split("-")))
        self.id: str = first.info["task_id"]["value"]
        self.unsent: dict[str, Any] | None = first.info  # its TaskInfo, until the executor is sent that
        self.group = first.group
        self.end: End | None = None
        self.kill_at: float | None = None  # as the server last gave it
        self.deadline = math.inf  # on this machine's clock
        self.uuids: set[str] = set()  # of all its updates
        self.untold_bytes = 0
        self._untold = deque[tuple[Update, int]]()  # each with its size

    @classmethod
    def create(
        cls, folder: Path, attempt: AttemptId, info: dict[str, Any], group: tuple[AttemptId, ...]
    ) -> "HandedTask":
        first = Entry(info, group)
        task = cls(folder / f"{attempt.task}-{attempt.number}", first)
        task._write(first)
        return task

    @classmethod
    def read(cls, journal: Path) -> "HandedTask | None":
        """A last line that was cut short had not been acted on."""
        *lines, cut_short = journal.read_bytes().split(b"\n")
        os.truncate(journal, journal.stat().st_size - len(cut_short))
        try:
            first, *later = (msgspec.json.decode(line, type=Entry) for line in lines)
        except ValueError:  # empty, or garbled by a power cut, which its executor did not survive either
            journal.unlink()
            return None
        task = cls(journal, first)
        for entry, line in zip(later, lines[1:], strict=True):
            task._apply(entry, len(line))
        return task

    def note_sending(self) -> None:
        """Raises `OSError`, as `note_status` does."""
        self._note(Entry(sent=True))

    def note_status(self, status: dict[str, Any]) -> None:
        """A repeat is dropped, and so is whatever follows its end."""
        if self.end is None and status["uuid"] not in self.uuids:
            self._note(Entry(status=status, end=self._ending(status["state"])))

    def give_up(self, end: End) -> None:
        """It ends without a word from its executor."""
        if self.end is None:
            self.end = end
            with suppress(OSError):
                self._write(Entry(end=end))

    def has_news(self) -> bool:
        return bool(self.end or self._untold)

    def news(self, room: int) -> tuple[News, int]:
        """With the room that is left. The last update may overshoot."""
        updates = []
        for update, size in self._untold:
            if room <= 0:
                break
            updates.append(update)
            room -= size
        return News(
            self.attempt, end=self.end if len(updates) == len(self._untold) else None, updates=tuple(updates)
        ), room

    def note_delivery(self, number: int) -> None:
        while self._untold and self._untold[0][0].number <= number:
            self.untold_bytes -= self._untold.popleft()[1]

    def remove(self) -> None:
        with suppress(OSError):
            self._journal.unlink()

    def _ending(self, state: str) -> End | None:
        if state in ONGOING:
            return None
        if state == "TASK_FINISHED":
            return End(exit_code=0)
        return End(stopped=self.kill_at is not None, message=f"Its executor reported {state}.")

    def _note(self, entry: Entry) -> None:
        self._apply(entry, self._write(entry))

    def _apply(self, entry: Entry, size: int) -> None:
        if entry.sent:
            self.unsent = None
        if entry.status:
            self.uuids.add(entry.status["uuid"])
            self._untold.append((Update(len(self.uuids), entry.status), size))
            self.untold_bytes += size
        self.end = self.end or entry.end

    def _write(self, entry: Entry) -> int:
        line = msgspec.json.encode(entry) + b"\n"
        with self._journal.open("ab", buffering=0) as journal:
            length = journal.tell()
            if journal.write(line) < len(line):
                journal.truncate(length)
                raise OSError("the disk is full")
        return len(line)
