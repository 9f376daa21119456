"""Command tasks and the default executor, from a framework's launch to their processes and back."""

import base64

from tests.agent.steps import until_there_is
from tests.executors.steps import allocated, framework, group, latest_job, log_of, states, wait_until_idle
from tests.support.schedulers import resources, scalar_in, task, value
from tests.support.servers import DEADLINE

DEFAULT = {"type": "DEFAULT", "executor_id": value("pod"), "resources": resources(cpus=0.1, mem=32)}


def test_a_command_gets_its_arguments_variables_and_files(server, marks):
    (marks / "script").write_text('echo "$1 $PLAIN $SECRET $MESOS_TASK_ID"; head -c 4 /proc/$$/cmdline; exit 3')
    secret = {"type": "VALUE", "value": {"data": base64.b64encode(b"hush").decode()}}
    command = {
        "shell": "false",
        "value": "/bin/sh",
        "arguments": ["mine", "in/script", "a  b"],
        "environment": {"variables": [{"name": "PLAIN", "value": "$x"}, {"name": "SECRET", "secret": secret}]},
        "uris": {"value": f"file://{marks}/script", "output_file": "in/script"},
    }
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, task("words", offer, more={"command": command}))

        assert scheduler.status("words", "TASK_FAILED")["message"] == "Command exited with status 3"
        assert states(scheduler, "words") == ["TASK_STARTING", "TASK_RUNNING", "TASK_FAILED"]
        assert log_of(server, "words") == "a  b $x hush words\nmine"
        assert "hush" not in str(server.job(latest_job(server, "words")["id"]))


def test_a_failed_download_is_told_as_a_failed_launch(server, marks):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        command = {"value": "true", "uris": [value(f"{marks}/missing")]}
        scheduler.launch(offer, task("needy", offer, more={"command": command}))

        assert scheduler.status("needy", "TASK_FAILED")["reason"] == "REASON_CONTAINER_LAUNCH_FAILED"
        assert states(scheduler, "needy") == ["TASK_STARTING", "TASK_FAILED"]


def test_a_kill_policy_bounds_the_wait_for_a_task_that_will_not_stop(server, marks):
    more = {"kill_policy": {"grace_period": {"nanoseconds": 500_000_000}}}
    with framework(server, "TASK_KILLING_STATE") as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, task("deaf", offer, f"trap '' TERM; touch {marks}/deaf; sleep 600", more))
        scheduler.status("deaf", "TASK_RUNNING")
        server.agent.wait_until((marks / "deaf").exists)

        scheduler.call("KILL", {"task_id": value("deaf")})

        scheduler.status("deaf", "TASK_KILLED")
        assert states(scheduler, "deaf") == ["TASK_STARTING", "TASK_RUNNING", "TASK_KILLING", "TASK_KILLED"]


def test_one_failure_kills_the_rest_of_its_group_and_no_other(server, marks):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        doomed = task("weak", offer, f"{until_there_is(marks / 'fail')}; exit 1"), task("mate", offer, "sleep 600")
        apart = task("quick", offer, "echo $MESOS_EXECUTOR_ID"), task("slow", offer, until_there_is(marks / "end"))
        scheduler.accept(offer, group(DEFAULT, *doomed), group(DEFAULT, *apart))
        scheduler.status("quick", "TASK_FINISHED")
        scheduler.status("mate", "TASK_RUNNING")
        assert allocated(server) == {"cpus": 3.1, "mem": 32}

        (marks / "fail").touch()
        scheduler.status("mate", "TASK_KILLED")
        (marks / "end").touch()

        assert scheduler.status("slow", "TASK_FINISHED")["executor_id"] == value("pod")
        wait_until_idle(server)
        assert (log_of(server, "quick"), latest_job(server, "executor pod")["state"]) == ("pod\n", "succeeded")
        assert scheduler.heard("FAILURE") == [{"agent_id": offer["agent_id"], "executor_id": value("pod"), "status": 0}]


def test_cancelling_the_default_executor_stops_its_tasks(server):
    with framework(server) as scheduler:
        offer = scheduler.offer()
        scheduler.accept(offer, group(DEFAULT, task("tenant", offer, "sleep 600")))
        scheduler.status("tenant", "TASK_RUNNING")

        server.post(f"/api/jobs/{latest_job(server, 'executor pod')['id']}/cancel/")

        scheduler.status("tenant", "TASK_KILLED")


def test_a_declared_reservation_is_offered_as_static_to_its_role_alone(server):
    agent = server.add_agent("reserving", "cpus:4;cpus(eng):2;ports(eng):[80-90];mem:64;disk:0;gpus:0")

    def offer_to(role):
        with framework(server, role=role) as scheduler:
            return scheduler.offer(lambda offer: offer["hostname"] == "reserving")

    own = [entry for entry in offer_to("eng")["resources"] if entry["role"] == "eng"]

    assert own == resources({"role": "eng"}, cpus=2, ports=[(80, 90)])
    assert scalar_in(offer_to("ops"), "cpus") == 4
    assert server.get("/api/agents/reserving/")["resources"] == {"cpus": 6, "mem": 64, "ports": [[80, 90]]}
    server.post("/api/maintenance/", {"agents": ["reserving"], "start": "2020-01-01T00:00:00Z"})
    server.delete("/api/agents/reserving/")
    assert (agent.popen.wait(DEADLINE), server.get("/api/reservations/")["count"]) == (2, 0)
