"""The real command and server, with real tasks."""

import json
import os
import pty
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live.steps import from_now, set_policy
from tests.support.servers import wait_for

FILE = """
policy: {horizon: 3d, half_life: 0.0005}
roles:
- {name: "010", weight: 0.5, max_time_limit: 36h}
- name: ml/vision
  guarantee: {cpus: 0.5, mem: 1.5GiB}
  limit: {mem: 2000}
reservations:
- {role: ml, agent: node-1, resources: {cpus: 1}}
maintenance:
- {agents: [node-2], start: 2131-03-01T09:00:00+01:00, end: 2131-03-01T11:00:00Z, reason: "no: on, off"}
"""


@pytest.fixture(scope="module")
def shared_server(module_site):
    started = module_site.up("--no-agent")
    for name in ("node-1", "node-2"):
        started.add_agent(name, "cpus:4;mem:4096")
    return started


def running(server):
    return {
        (task["job"], task["id"], task["attempt"]) for task in server.get("/api/tasks/", state="running")["results"]
    }


def comes_true(server, proposal, save):
    """Returns the tasks that started and those that were evicted, by job."""
    before, preview = running(server), server.post("/api/preview/", proposal)
    assert running(server) == before
    foreseen = [{each["job"]: each["tasks"] for each in preview[kind]} for kind in ("starts", "evictions")]
    save()

    def happened():
        now = running(server)
        return [dict(Counter(job for job, *_ in tasks)) for tasks in (now - before, before - now)]

    wait_for(lambda: happened() == foreseen, f"{foreseen} to happen")
    for each in preview["shares"]:
        role = server.get(f"/api/roles/{each['role']}/")
        assert {name: role[name] for name in each["after"]} == each["after"]
    after = server.post("/api/preview/", {})
    assert (after["starts"], after["evictions"], happened()) == ([], [], foreseen)
    return foreseen


def test_previews_come_true(server):
    set_policy(server, min_runtime=0, grace=1)
    server.post("/api/roles/", {"name": "batch", "limit": "cpus:3"})
    server.post("/api/roles/", {"name": "prod"})
    batch = server.submit(role="batch", count=8, command="exec sleep 600")
    wait_for(lambda: len(running(server)) == 3)

    def role(name, **fields):
        return comes_true(
            server, {"roles": [{"name": name, **fields}]}, lambda: server.patch(f"/api/roles/{name}/", fields)
        )

    def added(section, entry):
        return comes_true(server, {section: [entry]}, lambda: server.post(f"/api/{section}/", entry))

    assert role("batch", limit={}) == [{batch: 5}, {}]
    prod = server.submit(role="prod", count=6, command="exec sleep 600")
    assert role("prod", guarantee="cpus:2") == [{prod: 2}, {batch: 2}]
    evenly = {"rebalance": True}
    assert comes_true(server, {"policy": evenly}, lambda: server.patch("/api/policy/", evenly)) == [
        {prod: 2},
        {batch: 2},
    ]
    assert role("prod", weight=3) == [{prod: 2}, {batch: 2}]
    server.patch("/api/policy/", {"rebalance": False})
    assert sum(added("maintenance", {"agents": ["node-2"], "end": from_now(hours=1)})[1].values()) >= 4
    (window,) = (row["id"] for row in server.get("/api/maintenance/")["results"])
    ended = comes_true(
        server, {"delete": {"maintenance": [window]}}, lambda: server.delete(f"/api/maintenance/{window}/")
    )
    assert sum(ended[0].values()) == 4
    assert added("reservations", {"role": "batch", "resources": "cpus:4", "count": 2})[0].keys() == {batch}


def test_of_two_changes_from_one_version_only_one_is_saved(server):
    seen = {"If-Match": server.api.post("/api/roles/", json={"name": "eng"}).headers["ETag"]}
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda n: server.api.patch("/api/roles/eng/", json={"weight": n}, headers=seen), range(2, 6))
    assert sorted(reply.status_code for reply in replies) == [200, 412, 412, 412]


def test_apply_shows_the_difference_and_export_writes_it_back(server, tmp_path):
    file, exported = tmp_path / "cluster.yaml", tmp_path / "exported.yaml"
    file.write_text(FILE)
    server.post("/api/roles/", {"name": "ml/vision", "limit": "cpus:0"})
    server.post("/api/roles/", {"name": "old"})
    job = server.submit(name="train", role="ml/vision", count=2, command="exec sleep 600")

    trial = server.cli("apply", file, "--dry-run").stdout
    assert "~ role ml/vision  (last changed by admin, " in trial
    assert "    limit: 0 CPUs → 1.95 GiB of memory\n" in trial
    assert f"Would start: 2 tasks of 1 job\n    job {job} (train) in ml/vision: 2 tasks\n" in trial
    assert "policy setting grace, role old." in trial

    version = trial.split()[-1].rstrip(".")
    server.patch("/api/roles/ml/vision/", {"weight": 7})
    overtaken = server.cli("apply", file, "--if-version", version)
    assert (overtaken.returncode, "weight: 7 → 1" in overtaken.stdout) == (2, True)
    assert "nothing was applied" in overtaken.stderr
    assert json.loads(server.cli("apply", file, "--json").stdout)["applied"]

    assert server.cli("export", "-o", exported).returncode == 0
    assert "- {name: '010', weight: 0.5, max_time_limit: 1d12h}" in exported.read_text()
    assert "mem: 1.5 GiB" in exported.read_text()
    assert server.cli("apply", exported, "--prune").stdout == "No changes: the cluster is as the file says.\n"


def test_a_refusal_names_the_file_and_the_field(server):
    done = server.cli("apply", "-", input="roles:\n- {name: a, limit: {gpus: many}}\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: standard input: roles[0].limit: gpus must be a number, not 'many'\n"


def test_at_a_terminal_it_asks_before_it_deletes(server, tmp_path):
    server.post("/api/roles/", {"name": "old"})
    (file := tmp_path / "none.yaml").write_text("roles: []")
    for answer, status, left in ((b"n\n", 1, 2), (b"y\n", 0, 1)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        done = server.cli("apply", file, "--prune", capture_output=False, stdin=terminal, stdout=terminal)
        assert b"- role old" in os.read(keyboard, 10_000)
        os.close(keyboard), os.close(terminal)
        assert (done.returncode, server.get("/api/roles/")["count"]) == (status, left)
