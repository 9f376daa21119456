"""A real server, agent and tasks. Only NVIDIA's library is replaced."""

import os
import re

import pynvml
import pytest

from cluster.agent.accounts import own_account
from tests.agent.steps import (
    cancel,
    finished,
    lines_in,
    living,
    on,
    outcomes_of,
    pids_in,
    until_there_is,
    wait_until_joined,
)
from tests.support.gpus import A100, Nvml
from tests.support.servers import wait_for

ONE_GPU = {"cpus": 0.1, "gpus": 1}


@pytest.fixture(scope="module")
def shared_server(module_site):
    return module_site.up("--no-agent")


@pytest.fixture
def nvml(marks):
    return Nvml(marks / "gpus.json")


def gpus_of(server, name):
    return server.get(f"/api/agents/{name}/")["gpus"]


def test_a_task_that_dies_with_its_gpu_runs_again_on_another(server, nvml, marks):
    nvml.plug({}, {})
    server.add_agent("failing", env=nvml.environment())
    seen, gate = marks / "seen", marks / "gate"
    command = f"echo $CUDA_VISIBLE_DEVICES >> {seen}; {until_there_is(gate)}; [ $EVENHAND_ATTEMPT = 2 ]"
    job = server.submit(command=command, resources=ONE_GPU, **on("failing"))
    assert wait_for(lambda: lines_in(seen)) == ["0"]

    nvml.plug({"error": pynvml.NVML_ERROR_GPU_IS_LOST}, {})
    gate.touch()

    [task] = finished(server, job)
    assert (lines_in(seen), task["gpus"]) == (["0", "GPU-1abc"], [1])
    assert outcomes_of(server, task)[0] in ("lost", "evicted")
    lost, well = gpus_of(server, "failing")
    assert (lost["health"], lost["fault"]) == ("failed", "it has fallen off the bus")
    assert well.items() >= {"health": "healthy", "model": "A100", "name": A100, "memory": 81920}.items()
    assert re.search(r"0 +A100 +80 GiB +GPU-0abc +failed: it has fallen", server.cli("agents", "failing").stdout)


def test_strays_are_reported_and_tasks_follow_their_devices_through_a_restart(server, nvml, marks):
    nvml.plug({}, {}, {})
    agent = server.add_agent("busy", env=nvml.environment())
    command = f"echo $$ >> {marks}/$CUDA_VISIBLE_DEVICES; exec sleep 600"
    job = server.submit(command=command, count=3, resources=ONE_GPU, **on("busy"))
    first, second, third = (pids_in(marks / str(number))[0] for number in range(3))
    tasks = {task["gpus"][0]: task["id"] for task in server.tasks(job)}

    agent.stop()
    nvml.plug({"uuid": "GPU-1abc", "pids": [second, third]}, {"uuid": "GPU-2abc", "pids": [third, os.getpid()]})
    wait_until_joined(agent.start())

    assert [task["id"] for task in wait_for(lambda: server.tasks(job, "waiting"))] == [tasks[0]]
    assert {task["id"]: task["gpus"] for task in server.tasks(job, "running")} == {tasks[1]: [0], tasks[2]: [1]}
    assert living([first, second, third]) == [second, third]
    shown = server.get("/api/agents/busy/")
    assert (shown["resources"]["gpus"], shown["allocated"]["gpus"]) == (2, 2)
    wait_for(lambda: gpus_of(server, "busy")[0]["strays"])
    found = [[(one["pid"], one["task"]) for one in gpu["strays"]] for gpu in gpus_of(server, "busy")]
    assert found == [[(third, tasks[2])], [(os.getpid(), None)]]
    assert gpus_of(server, "busy")[1]["strays"][0]["account"] == own_account().name
    cancel(server, job)
