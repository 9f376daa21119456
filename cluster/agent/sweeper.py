"""Removing the folders of tasks that have ended, by age and by free space."""

import logging
import os
import re
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cluster.agent.protocol import AttemptId
from cluster.agent.supervisor import Supervisor
from cluster.agent.work_dir import WorkDir

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 60.0
SHORTEST_STAY = 600.0  # its owner gets a chance at the results, and the folder of a task that is just starting is safe

_NAME = re.compile(r"job\d+-task(\d+)-attempt(\d+)-\w+")


class Keeping(NamedTuple):
    seconds: float
    free_percent: float


class Sweeper:
    """A folder is touched for as long as its task runs, so its time says when that ended."""

    def __init__(self, work_dir: WorkDir, supervisor: Supervisor, keeping: Keeping) -> None:
        self._work_dir, self._supervisor, self._keeping = work_dir, supervisor, keeping
        self._stubborn: set[Path] = set()
        self._ended()  # for the tasks that ran while no agent did, before they are reported and forgotten

    def keep_sweeping(self) -> None:
        while True:
            self.sweep()
            time.sleep(SWEEP_SECONDS)

    def sweep(self) -> None:
        for ended_at, folder in sorted(self._ended()):
            age = time.time() - ended_at
            if age > SHORTEST_STAY and folder not in self._stubborn:
                with suppress(OSError):
                    if age > self._keeping.seconds or self._is_short_of_room(folder):
                        self._remove(folder)

    def _ended(self) -> list[tuple[float, Path]]:
        running = {attempt.record.attempt for attempt in self._supervisor.under_way()}
        ended = []
        for entry in self._work_dir.task_folders():
            with suppress(OSError):
                if name := _NAME.fullmatch(entry.name):
                    if AttemptId(int(name[1]), int(name[2])) in running:
                        os.utime(entry, follow_symlinks=False)
                    else:
                        ended.append((entry.stat(follow_symlinks=False).st_mtime, Path(entry)))
        return ended

    def _is_short_of_room(self, folder: Path) -> bool:
        disk = shutil.disk_usage(folder)
        return disk.free * 100 < disk.total * self._keeping.free_percent

    def _remove(self, folder: Path) -> None:
        """`find` follows no link, enters no other file system that a task has mounted, and minds no depth."""
        unlocking = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"]
        for steps in ([unlocking] if os.geteuid() else []) + [["-delete"]]:
            subprocess.run(["find", folder, "-xdev", *steps], stderr=subprocess.DEVNULL, check=False)
        if folder.exists():
            self._stubborn.add(folder)
            logger.warning("Cannot remove all of %s", folder)
