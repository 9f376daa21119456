"""The operator routes of a real server, and moving from one such server to another."""

import json
import time

import httpx
import pytest

from tests.mesos.operator.stage import reserved, window
from tests.support.schedulers import Scheduler, task
from tests.support.servers import PASSWORD, wait_for

RESOURCES = "cpus:4;mem:1024;ports:[7000-7099];cpus(fixed):1"


@pytest.fixture(scope="module")
def server(module_site):
    server = module_site.up("--no-agent", "--anonymous-user", "guest")
    server.add_agent("node-1", RESOURCES)
    return server


def events_in(reply):
    pending = b""
    for piece in reply.iter_raw():
        pending += piece
        while b"\n" in pending and len(rest := pending.partition(b"\n")[2]) >= (size := int(pending.split(b"\n")[0])):
            yield json.loads(rest[:size].decode("ascii"))
            pending = rest[size:]


def test_a_subscriber_follows_a_real_task_until_its_token_is_revoked(server):
    token = server.post("/api/tokens/", {"user": "admin"})
    with server.client(token["token"]).stream("POST", "/master/api/v1/", json={"type": "SUBSCRIBE"}) as reply:
        assert (reply.headers["Content-Type"], "Mesos-Stream-Id" in reply.headers) == ("application/json", False)
        events = events_in(reply)
        assert next(events)["subscribed"]["get_state"]["get_agents"]["agents"][0]["agent_info"]["hostname"] == "node-1"
        assert next(events) == {"type": "HEARTBEAT"}
        with Scheduler(server, name="caf\u00e9") as scheduler:
            offer = scheduler.offer()
            scheduler.launch(offer, task("one", offer))
            scheduler.status("one", "TASK_FINISHED")
        heard = []
        while "FRAMEWORK_REMOVED" not in heard:
            event = next(events)
            heard.append(event.get("task_updated", {}).get("state", event["type"]))
        told = [each for each in heard if each != "HEARTBEAT"]
        assert told[:2] + told[-3:] == [
            "FRAMEWORK_ADDED",
            "TASK_ADDED",
            "TASK_RUNNING",
            "TASK_FINISHED",
            "FRAMEWORK_REMOVED",
        ]

        server.delete(f"/api/tokens/{token['id']}/")
        assert {event["type"] for event in events} <= {"HEARTBEAT"}


def test_the_stream_is_refused_as_calls_are_and_other_calls_pass_it_by(server):
    subscribe = json.dumps({"type": "SUBSCRIBE"})
    assert server.client("eh_wrong").post("/api/v1", json={"type": "SUBSCRIBE"}).status_code == 401
    assert server.api.post("/api/v1", content=subscribe).status_code == 400
    chunks = iter([b'{"type": "GET_', b'HEALTH"}'])
    reply = server.api.post("/api/v1", content=chunks, headers={"Content-Type": "application/json"})
    assert (reply.json()["get_health"], reply.headers["Connection"]) == ({"healthy": True}, "close")


def test_pymesos_drives_and_follows_the_operator_api(server):
    from pymesos import MesosOperatorMasterDriver, OperatorMaster

    class Watcher(OperatorMaster):
        states = []

        def taskAdded(self, info):  # noqa: N802
            self.states.append(info["state"])

        def taskUpdated(self, info):  # noqa: N802
            self.states.append(info["state"])

    driver = MesosOperatorMasterDriver(server.url.removeprefix("http://"), Watcher())
    driver.on_subscribed = lambda info: Watcher.states.append("subscribed")
    driver.start()
    try:
        wait_for(lambda: Watcher.states, "the subscription")
        assert driver.getAgents()["get_agents"]["agents"][0]["active"]
        server.submit(command="true")
        wait_for(lambda: "TASK_FINISHED" in Watcher.states, "the task's end")
        assert Watcher.states == ["subscribed", "TASK_STAGING", "TASK_RUNNING", "TASK_FINISHED"]
    finally:
        driver.stop()
        driver.join()


def test_a_real_agent_is_matched_by_its_address_and_drained(server):
    (slave,) = server.get("/slaves")["slaves"]
    assert slave["pid"].endswith("@127.0.0.1:5051")
    server.post("/maintenance/schedule", {"windows": [window({"hostname": "node-1", "ip": "127.0.0.1"})]})
    assert server.get("/api/maintenance/")["results"][-1]["agents"] == ["node-1"]
    server.post("/maintenance/schedule", {})

    def call(kind, **member):
        server.post("/api/v1", {"type": kind, kind.lower(): {"agent_id": {"value": slave["id"]}, **member}})

    job = server.submit(command="trap '' TERM; echo ready; sleep 600")
    wait_for(lambda: (tasks := server.tasks(job, "running")) and "ready" in server.log_of(tasks[0]))
    began = time.monotonic()
    call("DRAIN_AGENT", max_grace_period={"seconds": 0})
    wait_for(lambda: server.get("/slaves")["slaves"][0]["drain_info"]["state"] == "DRAINED")
    assert time.monotonic() - began < server.get("/api/policy/")["grace"]
    assert server.job(job)["state"] == "waiting"
    server.post(f"/api/jobs/{job}/cancel/")
    call("REACTIVATE_AGENT")


def test_one_evenhand_is_imported_into_another(server, module_site):
    with httpx.Client(base_url=server.url, auth=("admin", PASSWORD), trust_env=False) as mesos:
        agent = mesos.get("/slaves").json()["slaves"][0]["id"]
        entries = reserved("eng/ci", labels={"app": "db"}, cpus=1.5, ports=[(7000, 7004)])
        quota = {"role": "eng", "guarantees": {"cpus": {"value": 2}}, "limits": {"mem": {"value": 512}}}
        for reply in (
            mesos.put("/weights", json=[{"role": "eng", "weight": 2.5}, {"role": "*", "weight": 3}]),
            mesos.post("/api/v1", json={"type": "UPDATE_QUOTA", "update_quota": {"quota_configs": quota}}),
            mesos.post("/reserve", data={"slaveId": agent, "resources": json.dumps(entries)}),
            mesos.post("/maintenance/schedule", json={"windows": [window("node-1", "spare")]}),
            mesos.post("/machine/down", json=[{"hostname": "spare"}]),
        ):
            assert reply.is_success, reply.text
    target = module_site.up("--no-agent")
    target.add_agent("node-1", RESOURCES)
    source = server.url.replace("//", f"//admin:{server.token}@")

    assert "Imported: 6 changes." in (first := target.cli("import-mesos", source, "--yes")).stdout, first
    for route in ("/weights", "/quota", "/maintenance/status"):
        assert target.get(route) == server.get(route)
    (copy,), (original,) = (each.get("/slaves")["slaves"] for each in (target, server))
    assert copy["reserved_resources_full"] == original["reserved_resources_full"]
    assert target.cli("import-mesos", source).stdout.startswith("No changes")
