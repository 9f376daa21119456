"""Unmodified pymesos executors under a live server and agent."""

import json
import signal
import sys

from cluster.agent.accounts import own_account
from tests.agent.steps import living, wait_until_joined
from tests.executors.steps import (
    HERE,
    allocated,
    errand,
    executor,
    framework,
    group,
    latest_job,
    log_of,
    seen_by,
    states,
    wait_until_idle,
)
from tests.support.schedulers import value
from tests.support.servers import wait_for


def failure_heard_by(scheduler):
    return wait_for(lambda: scheduler.heard("FAILURE"), "the executor's end")[0]


def test_pymesos_at_both_ends(server):
    arguments = server.url.removeprefix("http://"), own_account().name, server.token, json.dumps(executor("brief"))

    run = server.site.run(sys.executable, HERE / "pymesos_scheduler.py", *arguments)

    heard = {"one": "TASK_FINISHED", "two": "TASK_FINISHED", "three": "TASK_KILLED", "message": "HELLO"}
    assert json.loads(run.stdout or "null") == heard, run.stderr
    wait_until_idle(server)
    assert log_of(server, "executor brief").startswith("serving brief on node alias node\nshutting down\n")
    assert [latest_job(server, name)["state"] for name in ("one", "three")] == ["succeeded", "cancelled"]


def test_one_executor_serves_all_its_tasks_and_is_charged_once(server):
    worker = executor(cpus=0.5, gpus=1)
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, errand("first", offer, "stay", worker, gpus=1), errand("bad", offer, "fail", worker))
        first, failed = seen_by(scheduler, "first"), scheduler.status("bad", "TASK_FAILED")
        offer = scheduler.offer(lambda offer: "executor_ids" in offer and "gpus" in str(offer["resources"]))
        other = worker | {"name": "another"}
        scheduler.launch(offer, errand("odd", offer, "stay", other), errand("later", offer, "stay", worker, gpus=1))
        later = seen_by(scheduler, "later")

        assert "differs in name" in scheduler.status("odd", "TASK_ERROR")["message"]
        assert (offer["executor_ids"], later["pid"]) == ([value("worker")], first["pid"])
        assert allocated(server) == {"cpus": 0.5, "gpus": 3}
        devices = [seen["labels"]["labels"][0]["value"] for seen in (first, later)]
        assert [device in first["gpus"].split(",") for device in devices] == [True, False]
        assert len(first["gpus"].split(",")) == 2

        assert (failed["message"], failed["labels"]["labels"]) == ("café\ufffd", [{"key": "wallTime", "value": "1.5"}])
        assert states(scheduler, "bad") == ["TASK_RUNNING", "TASK_FAILED"]
        assert log_of(server, "bad").endswith(
            f"evenhand logs {latest_job(server, 'executor worker')['id']}]\n"
            "[evenhand: its executor reported TASK_FAILED]\ncafé\ufffd\n"
        )
    wait_for(lambda: not living([first["pid"]]), "the executor to go with its framework")


def test_its_exit_fails_its_group_and_the_next_task_gets_a_new_one(server):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        tasks = errand("idle", offer, "stay", None), errand("fatal", offer, "exit", None)
        scheduler.accept(offer, group(executor(), *tasks))

        assert scheduler.status("idle", "TASK_FAILED")["reason"] == "REASON_EXECUTOR_TERMINATED"
        assert failure_heard_by(scheduler) == {
            "agent_id": offer["agent_id"],
            "executor_id": value("worker"),
            "status": 7 << 8,
        }
        assert "a group of 2" in log_of(server, "executor worker")

        offer = scheduler.offer()
        scheduler.launch(offer, errand("next", offer, "stay", executor()))
        scheduler.status("next", "TASK_RUNNING")
        scheduler.call("SHUTDOWN", {"executor_id": value("worker"), "agent_id": offer["agent_id"]})
        scheduler.status("next", "TASK_FAILED")
        wait_until_idle(server)
        assert "shutting down" in log_of(server, "executor worker")


def test_an_executor_that_cannot_start_fails_its_task(server):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, errand("orphan", offer, "stay", executor(command="no-such-program")))

        assert scheduler.status("orphan", "TASK_FAILED")["reason"] == "REASON_EXECUTOR_TERMINATED"
        assert failure_heard_by(scheduler)["status"] == 127 << 8


def test_a_cancel_frees_the_room_though_the_executor_ignores_it(server):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, errand("deaf", offer, "ignore", executor(cpus=1)))
        pid = seen_by(scheduler, "deaf")["pid"]
        server.patch("/api/policy/", {"grace": 0})

        server.post(f"/api/jobs/{latest_job(server, 'deaf')['id']}/cancel/")

        server.patch("/api/policy/", {"grace": "1h"})
        scheduler.status("deaf", "TASK_KILLED")
        assert not living([pid])
        wait_until_idle(server)


def test_a_drain_empties_the_agent_of_an_executor_that_holds_nothing(server):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, errand("stuck", offer, "ignore", executor()))
        pid = seen_by(scheduler, "stuck")["pid"]

        window = server.post("/api/maintenance/", {"agents": ["node"], "start": "2020-01-01T00:00:00Z"})

        assert scheduler.status("stuck", "TASK_LOST")["reason"] == "REASON_AGENT_DRAINING"
        wait_until_idle(server)
        assert not living([pid])
        server.delete(f"/api/maintenance/{window['id']}/")


def test_only_a_checkpointing_frameworks_executor_outlives_the_agent(server, marks):
    def start(scheduler, id, verb):
        offer = scheduler.offer()
        scheduler.launch(offer, errand(id, offer, verb, executor()))
        scheduler.call("SUPPRESS")
        for left in scheduler.offers():
            scheduler.decline(left)
        return offer, seen_by(scheduler, id)["pid"]

    with framework(server, checkpoint=True) as keeper:
        offer, kept = start(keeper, "kept", f"finish {marks}/gate")
        for left in keeper.offers():
            keeper.decline(left)
        with framework(server) as plain:
            _, ended = start(plain, "ended", "stay")

            server.agent.kill()
            wait_until_joined(server.agent.start())

            assert plain.status("ended", "TASK_LOST")["reason"] == "REASON_AGENT_RESTARTED"
            assert living([kept, ended]) == [kept]
        keeper.call("MESSAGE", {"agent_id": offer["agent_id"], "executor_id": value("worker"), "data": "aGk="})
        assert wait_for(lambda: keeper.heard("MESSAGE"), "it to have subscribed again")[0]["data"] == "SEk="
        (marks / "gate").touch()
        keeper.status("kept", "TASK_FINISHED")
        assert states(keeper, "kept") == ["TASK_RUNNING", "TASK_FINISHED"]


def test_an_acknowledged_update_outlasts_both_server_and_agent(server, marks):
    scheduler = framework(server, failover_timeout=600)
    offer = scheduler.offer()
    scheduler.launch(offer, errand("patient", offer, f"finish {marks}/gate", executor()))
    scheduler.status("patient", "TASK_RUNNING")

    server.stop(signal.SIGKILL)
    (marks / "gate").touch()
    wait_for(lambda: not (marks / "gate").exists(), "the agent to take the update")
    server.agent.kill()
    server.start()
    server.agent.start()

    with framework(server, id=scheduler.id, failover_timeout=600) as successor:
        assert successor.status("patient", "TASK_FINISHED")["source"] == "SOURCE_EXECUTOR"
    scheduler.hang_up()
