"""How tasks are held to their limits: in cgroups where the agent has a tree of its own, or else by watching."""

import os
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from allocation.errors import BadInput
from cluster.agent.cgroups import Cgroup
from cluster.agent.confinement import UNIFIED, own_cgroups
from cluster.agent.protocol import Limits
from cluster.agent.records import Record

CONTROLLERS = ("cpu", "memory", "pids")
LEAF = "agent"  # a cgroup that hands controllers down may hold no process itself
_DELEGATION_MARKS = ("trusted.delegate", "user.delegate")  # systemd's


class Unusable(Exception):
    """Its text says why, for the operator."""


class CgroupTree:
    """Agents may share one, so each signs the names of its cgroups."""

    def __init__(self, path: Path, agent: UUID) -> None:
        """Raises `Unusable`."""
        self.path, self._signature = path, agent.hex[:8]
        root = Cgroup(path)
        _check_controllers(root)
        try:
            for pid in root.pids():
                (path / LEAF).mkdir(exist_ok=True)
                with suppress(ProcessLookupError):
                    Cgroup(path / LEAF).write("cgroup.procs", pid)
            root.write("cgroup.subtree_control", " ".join(f"+{name}" for name in CONTROLLERS))
            self._try_out()
        except OSError as error:
            raise Unusable(f"it cannot write {error.filename or path}: {error.strerror}") from None

    def make(self, record: Record, limits: Limits) -> None:
        """The record names it first, and so takes it along if this fails. Raises `OSError`."""
        task, number = record.attempt
        cgroup = Cgroup(self.path / f"task{task}-attempt{number}-{record.mark:x}.{self._signature}")
        record.keep_cgroup(cgroup)
        cgroup.path.mkdir()
        cgroup.limit(limits)

    def sweep(self, in_use: Collection[Path]) -> None:
        """Removes those that an earlier agent left behind."""
        for path in self.path.glob(f"task*.{self._signature}"):
            if path not in in_use:
                Cgroup(path).remove()

    def _try_out(self) -> None:
        """Moving a process also takes the right to write where its old and new cgroups meet."""
        trial = Cgroup(self.path / f"trial.{self._signature}")
        trial.path.mkdir(exist_ok=True)
        try:
            trial.limit(Limits())
            joining = ["/bin/sh", "-c", 'echo $$ >>"$0"', str(trial.path / "cgroup.procs")]
            if subprocess.run(joining, stderr=subprocess.DEVNULL, check=False).returncode:
                raise Unusable(f"it may not move processes into {self.path}")
        finally:
            trial.remove()


class Isolation(NamedTuple):
    tree: CgroupTree | None
    detail: str  # where the tree is, or why there is none

    def bounds(self) -> list[Path]:
        """The cgroups whose limits hold for all tasks together."""
        return [self.tree.path] if self.tree else list(own_cgroups().values())


def choose_isolation(given: Path | None, agent: UUID) -> Isolation:
    try:
        tree = CgroupTree(given.resolve() if given else _delegated(), agent)
    except Unusable as error:
        if given:
            raise BadInput(f"cannot be used, since {error}", field="--cgroup") from None
        return Isolation(None, str(error))
    return Isolation(tree, str(tree.path))


def _delegated() -> Path:
    """Root could write anywhere, but a cgroup that was not handed to the agent has another manager."""
    path = own_cgroups().get(UNIFIED)
    if path is None:
        raise Unusable("this machine does not mount cgroup v2")
    cgroup = Cgroup(path.parent if path.name == LEAF else path)
    _check_controllers(cgroup)
    is_alone = {*cgroup.pids(), *Cgroup(path).pids()} == {os.getpid()}
    if not (_is_handed_over(cgroup.path) and (is_alone or path.name == LEAF)):
        raise Unusable(f"its cgroup, {cgroup.path}, is not delegated to it alone")
    return cgroup.path


def _is_handed_over(path: Path) -> bool:
    if os.geteuid() != 0:
        return path.stat().st_uid == os.geteuid()
    for mark in _DELEGATION_MARKS:
        with suppress(OSError):
            return os.getxattr(path, mark) == b"1"
    return not (path.parent / "cgroup.procs").exists()  # the top of what a container sees


def _check_controllers(cgroup: Cgroup) -> None:
    if not (cgroup.path / "cgroup.controllers").exists():
        raise Unusable(f"{cgroup.path} is not a cgroup of version 2")
    if missing := [name for name in CONTROLLERS if name not in cgroup.read("cgroup.controllers").split()]:
        raise Unusable(f"{cgroup.path} lacks the controllers for {', '.join(missing)}")
    if not (cgroup.path / "cgroup.type").exists():
        raise Unusable(f"{cgroup.path} is the whole machine's cgroup")
