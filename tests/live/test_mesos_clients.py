"""Unchanged Mesos clients from PyPI, and the example framework, against a real server and agent."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.servers import PASSWORD, ROOT, wait_for

CLIENTS = Path(__file__).parent / "clients"
EXAMPLE = ROOT / "examples" / "reserving_framework.py"


@pytest.fixture(scope="module")
def server(module_site):
    server = module_site.up("--no-agent")
    server.add_agent("node", "cpus:4;mem:1024")
    server.post("/api/roles/", {"name": "eng"})
    server.post("/api/users/", {"username": "ann", "level": "member", "roles": ["eng"], "password": PASSWORD})
    yield server
    assert "Traceback" not in server.output


def live(server, client, *arguments):
    ended = server.site.run(sys.executable, CLIENTS / f"with_{client}.py", server.url, *arguments)
    assert ended.returncode == 0, ended.stderr
    return [tuple(json.loads(line)) for line in ended.stdout.splitlines()]


@pytest.mark.parametrize(("client", "login"), [("mesoshttp", "password"), ("pymesos", "token")])
def test_a_client_runs_tasks_fails_over_and_kills(server, client, login):
    """In its first life it runs one task to its end and starts another, which it finds and kills in its second."""
    secret = PASSWORD if login == "password" else server.post("/api/tokens/", {"user": "ann"})["token"]
    (_, id), *first = live(server, client, secret)
    assert [state for task, state in first if task == "quick"] == ["TASK_STARTING", "TASK_RUNNING", "TASK_FINISHED"]
    route = f"/api/frameworks/{server.get('/api/frameworks/', mesos_id=id)['results'][0]['id']}/"
    wait_for(lambda: server.get(route)["state"] == "disconnected")
    assert (server.get(route)["tasks"], server.get(route)["offered"]) == (1, {})

    second = live(server, client, secret, id)
    assert second[0] == ("subscribed", id)
    assert list(dict.fromkeys(state for task, state in second if task == "long")) == ["TASK_RUNNING", "TASK_KILLED"]
    assert (server.get(route)["state"], server.get("/api/agents/node/")["allocated"]) == ("removed", {})

    job = server.get("/api/jobs/", name="tâche quick")["results"][0]
    assert (job["owner"], job["role"], job["state"]) == ("ann", "eng", "succeeded")
    assert server.log_of(server.tasks(job["id"])[0]) == "héllo\n"


def test_the_example_reserves_runs_and_unreserves(server):
    ended = server.site.run(sys.executable, "-I", "-S", EXAMPLE, env=server.cli_env)
    assert ended.returncode == 0, ended.stderr
    first, *tasks, last = ended.stdout.splitlines()
    assert (first, last) == ("reserved room for 3 tasks", "unreserved room for 3 tasks")
    assert sorted(tasks) == [f"task-{n}: TASK_FINISHED (Command exited with status 0)" for n in range(3)]
    assert server.get("/api/reservations/")["count"] == 0
    (made,) = server.get("/api/audit/", action="reservation.create")["results"]
    assert made["after"]["resources"] == {"cpus": 0.3, "mem": 96}


def test_the_example_says_why_it_cannot_reserve(server):
    server.post("/api/roles/", {"name": "sales"})
    env = server.cli_env | {"EVENHAND_TOKEN": PASSWORD}
    ended = server.site.run(sys.executable, EXAMPLE, "--principal", "ann", "--role", "sales", env=env)
    assert (ended.returncode, "may not run jobs in the role 'sales'" in ended.stderr) == (1, True)
