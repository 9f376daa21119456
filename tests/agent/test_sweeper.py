import os
import shutil
import time
from types import SimpleNamespace

import pytest

from cluster.agent.sweeper import Keeping, Sweeper

HOUR = 3600


def aged(path, hours):
    os.utime(path, (time.time() - hours * HOUR,) * 2)
    return path


@pytest.fixture
def tasks(work_dir):
    return work_dir.path / "tasks"


@pytest.fixture
def folder(tasks):
    def folder(task, hours):
        path = tasks / f"job1-task{task}-attempt1-abc"
        (path / "results").mkdir(parents=True)
        (path / "results" / "model").touch()
        (path / "results").chmod(0o500)
        return aged(path, hours)

    return folder


def test_only_the_old_folders_of_ended_tasks_go(new_agent, work_dir, tasks, folder, site):
    agent = new_agent()
    agent.start("exec sleep 600")
    sweeper = Sweeper(work_dir, agent.supervisor, Keeping(24 * HOUR, 0))
    running = aged(next(tasks.iterdir()), 99)
    old, young, foreign, outside = folder(7, 25), folder(8, 23), tasks / "notes", site.directory / "data"
    foreign.mkdir()
    outside.mkdir()
    (outside / "precious").touch()
    (old / "link").symlink_to(outside)
    aged(old, 25)
    aged(foreign, 99)

    sweeper.sweep()

    assert set(tasks.iterdir()) == {running, young, foreign}
    assert running.stat().st_mtime > time.time() - HOUR
    assert (outside / "precious").exists()


@pytest.mark.parametrize(("room_for", "left"), [(3, [3, 4]), (0, [4])])
def test_on_a_full_disk_the_oldest_go_first_but_none_that_has_just_ended(
    new_agent, work_dir, tasks, folder, monkeypatch, room_for, left
):
    folders = {task: folder(task, hours) for task, hours in {1: 3, 2: 2, 3: 1, 4: 0.1}.items()}

    def usage(_):
        return SimpleNamespace(total=100, free=10 * (room_for - len(list(tasks.iterdir()))))

    monkeypatch.setattr(shutil, "disk_usage", usage)

    Sweeper(work_dir, new_agent().supervisor, Keeping(24 * HOUR, 5)).sweep()

    assert set(tasks.iterdir()) == {folders[task] for task in left}
