"""Frameworks and jobs on one live cluster."""

import itertools
import signal

import pytest

from tests.live.steps import from_now, processes_of, set_policy, stays, until_there_is, wait_for_processes
from tests.support.schedulers import Scheduler, resources, scalar_in, task
from tests.support.servers import wait_for


@pytest.fixture(scope="module")
def shared_server(module_site):
    server = module_site.up("--no-agent")
    server.add_agent("node", "cpus:8;mem:1024")
    return server


@pytest.fixture(autouse=True)
def _usual_timeout(server):
    set_policy(server, offer_timeout=30)


def greedy(command):
    """Fills every offer with tasks of one CPU."""
    names = itertools.count()

    def on_offer(scheduler, offer):
        tasks = [task(f"t{next(names)}", offer, command) for _ in range(int(scalar_in(offer, "cpus")))]
        scheduler.launch(offer, *tasks) if tasks else scheduler.decline(offer, 3600)

    return on_offer


def cpus_of(server, *roles):
    allocated = {role["name"]: role["allocated"].get("cpus", 0) for role in server.get("/api/roles/")["results"]}
    return [allocated[role] for role in roles]


@pytest.mark.parametrize("first", ["framework", "job"])
def test_with_endless_demand_each_ends_up_with_half(server, marks, first):
    """Whoever came first has everything until its tasks end, and the next ones stay."""
    server.post("/api/roles/", {"name": "jobs"})
    gate = marks / "gate"
    command = f"[ -e {gate} ] && exec sleep 600; touch {marks}/first.$$; {until_there_is(gate)}"
    with Scheduler(server, role="mesos", suppressed_roles=["mesos"], on_offer=greedy(command)) as scheduler:
        steps = [lambda: scheduler.call("REVIVE"), lambda: server.submit(role="jobs", command=command, count=100)]
        steps.pop(first == "job")()
        wait_for(lambda: len(list(marks.glob("first.*"))) == 8)
        steps.pop()()
        gate.touch()
        wait_for(lambda: cpus_of(server, "mesos", "jobs") == [4, 4], "half each")


def test_a_framework_that_sits_on_an_offer_cannot_keep_a_job_waiting(server):
    set_policy(server, offer_timeout=3600)
    with Scheduler(server, role="sitter") as scheduler:
        offer = scheduler.offer()
        assert scalar_in(offer, "cpus") == 8
        server.wait_for_job(server.submit(command="true", resources={"cpus": 8}), "succeeded")
        assert scheduler.heard("RESCIND")[0] == {"offer_id": offer["id"]}
        scheduler.launch(offer, task("late", offer))
        assert scheduler.status("late", "TASK_LOST")["reason"] == "REASON_INVALID_OFFERS"


def test_an_offer_times_out_and_goes_to_the_next_framework(server):
    set_policy(server, offer_timeout=1)
    with Scheduler(server, role="sitter") as sitter:
        offer = sitter.offer()
        with Scheduler(server, role="eager", on_offer=greedy("exec sleep 600")) as eager:
            eager.status("t7", "TASK_RUNNING")
        assert {"offer_id": offer["id"]} in sitter.heard("RESCIND")


def test_a_limit_holds_over_the_frameworks_and_jobs_below_it(server):
    server.post("/api/roles/", {"name": "eng", "limit": {"cpus": 5}})
    server.post("/api/roles/", {"name": "eng/jobs"})
    job = server.submit(role="eng/jobs", command="exec sleep 600", count=2)
    server.wait_for_job(job, "running")
    with Scheduler(server, role="eng/etl/nightly", on_offer=greedy("exec sleep 600")) as scheduler:
        scheduler.status("t2", "TASK_RUNNING")
        late = server.submit(role="eng/jobs", command="true")
        assert [reason["code"] for reason in server.job(late)["reasons"]] == ["limit"]
        assert cpus_of(server, "eng", "eng/etl/nightly") == [5, 3]
        assert "frameworks" in server.api.delete("/api/roles/eng/etl/nightly/").text


def test_a_task_is_a_job_that_can_be_read_and_cancelled(server, marks):
    with Scheduler(server, "TASK_KILLING_STATE") as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, task("failing", offer, "echo sorry; exit 3"), task("staying", offer, stays(marks)))
        assert scheduler.status("failing", "TASK_FAILED")["message"] == "Command exited with status 3"
        failing, staying = (server.get("/api/jobs/", name=name)["results"][0] for name in ("failing", "staying"))
        (ran,) = server.tasks(failing["id"])
        assert (failing["owner"], ran["agent"], ran["exit_code"], server.log_of(ran)) == ("admin", "node", 3, "sorry\n")
        wait_for_processes(staying["id"], 1, marks)
        server.post(f"/api/jobs/{staying['id']}/cancel/")
        scheduler.status("staying", "TASK_KILLED")
        assert not processes_of(staying["id"], marks)


def test_a_reservations_owner_takes_it_back_from_a_borrower(server):
    set_policy(server, min_runtime=0)
    server.post("/api/roles/", {"name": "owner"})
    server.post("/api/reservations/", {"role": "owner", "agent": "node", "resources": {"cpus": 2}})
    borrower = server.submit(command="exec sleep 600", count=8)
    wait_for(lambda: len(server.tasks(borrower, "running")) == 8)
    with Scheduler(server, role="owner") as scheduler:
        offer = scheduler.offer(lambda offer: scalar_in(offer, "cpus"))
        reserved = resources({"role": "owner", "reservation": {}}, cpus=2)
        scheduler.launch(offer, task("mine", offer, "exec sleep 600", {"resources": reserved}))
        scheduler.status("mine", "TASK_RUNNING")
        assert len(server.tasks(borrower, "running")) == 6


def test_a_window_brings_an_inverse_offer_and_then_ends_the_task(server):
    with Scheduler(server) as scheduler:
        offer = scheduler.offer()
        scheduler.launch(offer, task("one", offer, "exec sleep 600"), seconds=3600)
        scheduler.status("one", "TASK_RUNNING")
        window = server.post("/api/maintenance/", {"agents": ["node"], "start": from_now(days=1)})
        (inverse,) = wait_for(lambda: scheduler.heard("INVERSE_OFFERS"))[0]["inverse_offers"]
        assert inverse["agent_id"] == offer["agent_id"]
        server.patch(f"/api/maintenance/{window['id']}/", {"start": from_now(seconds=0)})
        assert scheduler.status("one", "TASK_LOST")["reason"] == "REASON_AGENT_DRAINING"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_framework_and_its_unacknowledged_update_outlive_the_server(server, marks, number):
    """Even with no failover timeout."""
    first = Scheduler(server, acknowledges=False)
    offer = first.offer()
    first.launch(offer, task("one", offer, until_there_is(marks / "gate")))
    unacknowledged = first.status("one", "TASK_STARTING")
    server.restart(number)
    first.hang_up()
    with Scheduler(server, id=first.id) as second:
        assert second.status("one", "TASK_STARTING") == unacknowledged
        (marks / "gate").touch()
        second.status("one", "TASK_FINISHED")
        second.offer()
