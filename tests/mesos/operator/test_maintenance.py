from datetime import datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from allocation.resources import parse_resources
from allocation.specs import AgentSpec
from cluster.cycles.models import Pool
from cluster.fleet.machines import join_windows
from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.registration import register_simulated_agents
from cluster.fleet.services import retire_drained_agents
from cluster.workloads.models import Task
from tests.mesos.operator.stage import HOUR, id_of, reserved, window
from tests.mesos.scheduler.stage import Inside, end, task_row
from tests.rest.stage import add_agent, finish, later, listed, lose, made, reply, submit
from tests.support.attempts import register, run_pool_cycle
from tests.support.schedulers import task

SCHEDULE, STATUS = "/maintenance/schedule", "/maintenance/status"
NODE = {"hostname": "node-1"}

pytestmark = pytest.mark.usefixtures("node")


def state(api, name="node-1"):
    return reply(api.get(f"/api/agents/{name}/"))["state"]


def launch_one(scheduler):
    run_pool_cycle()
    (offer,) = scheduler.read()[-1]["offers"]["offers"]
    scheduler.launch(offer, task("one", offer), seconds=1000)


def test_a_schedule_reads_back_to_the_nanosecond_and_through_rest(mesos, api):
    assert mesos.get(SCHEDULE) == mesos.get(STATUS) == {}
    schedule = {
        "windows": [window("NODE-1", {"hostname": "later", "ip": "10.0.0.9"}), window("x", hours=30, duration=None)]
    }
    mesos.post(SCHEDULE, schedule)
    assert mesos.get(SCHEDULE) == mesos.read("GET_MAINTENANCE_SCHEDULE")["schedule"] == schedule
    first, second = reply(api.get("/api/maintenance/"))["results"]
    start, finish_at = (datetime.fromisoformat(first[name]) for name in ("start", "end"))
    assert start.timestamp() == pytest.approx(
        schedule["windows"][0]["unavailability"]["start"]["nanoseconds"] / 1e9, abs=1e-5
    )
    assert (first["agents"], finish_at - start, second["agents"], second["end"]) == (
        ["node-1"],
        timedelta(hours=1),
        [],
        None,
    )

    mesos.post(SCHEDULE, schedule)
    assert listed(api, "maintenance") == [first["id"], second["id"]]
    reply(api.patch(f"/api/maintenance/{first['id']}/", {"agents": [], "end": None}))
    assert mesos.get(SCHEDULE)["windows"][0]["machine_ids"] == [{"hostname": "later", "ip": "10.0.0.9"}]
    assert "duration" not in mesos.get(SCHEDULE)["windows"][0]["unavailability"]
    mesos.call("UPDATE_MAINTENANCE_SCHEDULE", schedule={})
    assert listed(api, "maintenance") == []


def test_rests_windows_are_shown_and_are_neither_replaced_nor_doubled(mesos, api):
    times = {"start": later(days=2), "end": later(days=2, hours=3)}
    own = made(api, "maintenance", agents="node-1", **times)["id"]
    start = int(datetime.fromisoformat(times["start"]).timestamp()) * 10**9
    unavailability = {"start": {"nanoseconds": start}, "duration": {"nanoseconds": 3 * HOUR}}
    (shown,) = mesos.get(SCHEDULE)["windows"]
    assert shown == {"machine_ids": [NODE], "unavailability": unavailability}

    mesos.post(SCHEDULE, {"windows": [shown, window("node-1")]})
    assert len(listed(api, "maintenance")) == 2
    assert mesos.get(STATUS) == {"draining_machines": [{"id": NODE}]}
    mesos.post(SCHEDULE, {})
    assert listed(api, "maintenance") == [own]


def test_a_machine_matches_on_the_fields_that_it_gives_even_if_it_joins_later(mesos, node):
    Agent.objects.filter(pk=node.pk).update(addresses=["10.0.0.1"])
    for machine, matches in [({"ip": "10.0.0.1"}, 1), (NODE | {"ip": "10.0.0.1"}, 1), (NODE | {"ip": "10.0.0.2"}, 0)]:
        mesos.post(SCHEDULE, {"windows": [window(machine, "Node-2")]})
        assert node.windows.count() == matches
    assert add_agent("node-2").windows.count() == 1
    moved = Agent.objects.get(pk=node.pk)
    moved.addresses = ["10.0.0.2"]
    join_windows(moved)
    assert node.windows.count() == 1


@pytest.mark.parametrize(
    ("windows", "said"),
    [
        ([window()], "cannot be empty"),
        ([window("a"), window("A", hours=48)], "more than once: a"),
        ([window("a", duration=-1)], "cannot be negative"),
        ([window("a", hours=-(10**6))], "between the years"),
        ([window({})], "a hostname or an ip"),
        ([window({"ip": "::1"})], "not an IPv4 address"),
        ([{"machine_ids": [NODE]}], "windows[0].unavailability: is required"),
    ],
)
def test_a_bad_schedule_leaves_the_old_one(mesos, windows, said):
    mesos.post(SCHEDULE, schedule := {"windows": [window("node-1", duration=2**63 - 1)]})
    assert said in mesos.post(SCHEDULE, {"windows": windows}, 400)
    assert mesos.get(SCHEDULE) == schedule


def test_a_machine_goes_down_and_up_by_hand(mesos, api):
    job = submit(api)
    run_pool_cycle()
    mesos.post(SCHEDULE, schedule := {"windows": [window("node-1", "other")]})
    assert "not in the maintenance schedule" in mesos.post("/machine/down", [{"hostname": "third"}], 400)
    assert "not down" in mesos.post("/machine/up", [NODE], 400)
    for machines in ([], [NODE, NODE]):
        mesos.post("/machine/down", machines, 400)

    mesos.call("START_MAINTENANCE", machines=[NODE | {"ip": "10.0.0.1"}])
    assert mesos.get(STATUS) == {"draining_machines": [{"id": {"hostname": "other"}}], "down_machines": [NODE]}
    assert mesos.get(SCHEDULE) == schedule
    assert "down already" in mesos.post("/machine/down", [NODE], 400)
    assert "must stay in the schedule" in mesos.post(SCHEDULE, {"windows": [window("other")]}, 400)
    assert len(run_pool_cycle().stops) == 1
    finish(Task.objects.get(job=job), 143, stopped=True)
    assert (state(api), mesos.get("/slaves")["slaves"][0]["active"]) == ("down", False)

    mesos.call("STOP_MAINTENANCE", machines=[NODE])
    assert mesos.read("GET_MAINTENANCE_STATUS") == {"status": {"draining_machines": [{"id": {"hostname": "other"}}]}}
    assert (state(api), len(run_pool_cycle().starts)) == ("active", 1)


def test_a_window_opens_and_closes_by_the_clock_unless_its_machine_was_taken_down(mesos, api):
    add_agent("node-2")
    mesos.post(SCHEDULE, {"windows": [window("node-1", "node-2", hours=-0.5)]})
    assert mesos.get(STATUS) == {"down_machines": [NODE, {"hostname": "node-2"}]}
    mesos.post("/machine/down", [NODE])

    MaintenanceWindow.objects.filter(down=False).update(end=timezone.now())
    assert (state(api), state(api, "node-2"), mesos.get(STATUS)) == ("down", "active", {"down_machines": [NODE]})
    mesos.post(SCHEDULE, mesos.get(SCHEDULE))
    reply(api.post("/api/agents/node-1/resume/"))
    assert mesos.get(SCHEDULE) == mesos.get(STATUS) == {}


def test_a_drain_of_rests_is_down_and_can_be_brought_up(mesos, api):
    reply(api.post("/api/agents/node-1/drain/"))
    assert mesos.get(STATUS) == {"down_machines": [NODE]}
    mesos.post("/machine/up", [NODE])
    assert state(api) == "active"


def test_a_window_that_is_over_is_recorded_once(mesos, api):
    past = {"windows": [window("node-1", hours=-5)]}
    mesos.post(SCHEDULE, past)
    mesos.post(SCHEDULE, past)
    assert (len(listed(api, "maintenance")), mesos.get(SCHEDULE)) == (1, {})


def test_a_schedule_of_many_is_one_change_of_few_statements_and_one_inverse_offer_each(mesos, member):
    specs = [AgentSpec(f"m{number}", parse_resources("cpus:1")) for number in range(60)]
    register_simulated_agents(specs)
    scheduler = Inside(member, role="eng")
    run_pool_cycle()
    for offer in scheduler.read()[-1]["offers"]["offers"]:
        scheduler.launch(offer, task(offer["hostname"], offer), seconds=1000)

    before = Pool.objects.get().revision
    with CaptureQueriesContext(connection) as queries:
        mesos.post(SCHEDULE, {"windows": [window(spec.name, hours=24 + at) for at, spec in enumerate(specs)]})
    assert (Pool.objects.get().revision, len(queries) < 20) == (before + 1, True)
    for _ in range(2):
        run_pool_cycle()
    (event,) = (event for event in scheduler.read() if event["type"] == "INVERSE_OFFERS")
    asked = event["inverse_offers"]["inverse_offers"]
    assert len(asked) == len({each["agent_id"]["value"] for each in asked}) == 60
    assert len(mesos.read("GET_FRAMEWORKS")["frameworks"][0]["inverse_offers"]) == 60

    scheduler.call("DECLINE_INVERSE_OFFERS", {"inverse_offer_ids": [asked[0]["id"]]})
    answers = [status for machine in mesos.get(STATUS)["draining_machines"] for status in machine["statuses"]]
    assert sorted(answer["status"] for answer in answers) == ["DECLINE"] + ["UNKNOWN"] * 59
    assert answers[0]["framework_id"] == {"value": scheduler.id}


def test_a_deactivated_agent_keeps_its_work_and_gets_no_more(mesos, api, node, member):
    running = submit(api)
    Inside(member, role="eng")
    run_pool_cycle()
    assert "not deactivated" in mesos.call("REACTIVATE_AGENT", 400, agent_id=id_of(node))
    assert "No agent found" in mesos.call("DEACTIVATE_AGENT", 400, agent_id={"value": "other"})

    mesos.call("DEACTIVATE_AGENT", agent_id=id_of(node))
    submit(api)
    plan = run_pool_cycle()
    assert (plan.starts, plan.stops, node.offers.count()) == ([], [], 0)
    assert (mesos.slave(node)["deactivated"], state(api), "drain_info" in mesos.slave(node)) == (
        True,
        "draining",
        False,
    )
    assert Task.objects.get(job=running).stop_cause == ""
    assert api.post("/api/reservations/", {"role": "eng", "resources": "cpus:1"}).status_code == 400

    assert reply(api.post("/api/agents/node-1/resume/"))["deactivated"] is False
    assert len(run_pool_cycle().starts) == 1


def test_a_drain_stops_everything_and_outlasts_a_disconnection(mesos, api, node, member):
    job = submit(api)
    launch_one(scheduler := Inside(member, role="eng"))
    mesos.call("DRAIN_AGENT", agent_id=id_of(node), max_grace_period={"seconds": 2})
    config = {"max_grace_period": {"nanoseconds": 2 * 10**9}, "mark_gone": False}
    assert mesos.slave(node)["drain_info"] == {"state": "DRAINING", "config": config}
    assert task_row("one").kill_at == Task.objects.get(job=job).kill_at <= timezone.now() + timedelta(seconds=2)
    assert "still draining" in mesos.call("REACTIVATE_AGENT", 400, agent_id=id_of(node))

    end("one", exit_code=143, stopped=True)
    finish(Task.objects.get(job=job), 143, stopped=True)
    assert (scheduler.statuses()[-1]["state"], Task.objects.get(job=job).state) == ("TASK_KILLED", "waiting")
    lose(Agent.objects.get(pk=node.pk))
    register("node-1", "cpus:8", identity=node.identity)
    retire_drained_agents()
    assert mesos.read("GET_AGENTS")["agents"][0]["drain_info"]["state"] == "DRAINED"
    assert (state(api), run_pool_cycle().starts) == ("down", [])

    mesos.call("REACTIVATE_AGENT", agent_id=id_of(node))
    assert len(run_pool_cycle().starts) == 1
    mesos.post(SCHEDULE, {"windows": [window("node-1")]})
    assert "in the maintenance schedule" in mesos.call("DRAIN_AGENT", 400, agent_id=id_of(node))


def test_a_drain_can_end_in_the_agents_removal(mesos, api, node):
    job = submit(api)
    run_pool_cycle()
    mesos.call("DRAIN_AGENT", agent_id=id_of(node), mark_gone="true", max_grace_period="1.5s")
    retire_drained_agents()
    assert state(api) == "draining"
    finish(Task.objects.get(job=job), 143, stopped=True)
    retire_drained_agents()
    assert listed(api, "agents", "name") == []


def test_an_agent_marked_gone_takes_its_tasks_and_reservations_with_it(mesos, api, node, member):
    mesos.reserve(node, reserved(mem=8))
    job = submit(api)
    launch_one(scheduler := Inside(member, "PARTITION_AWARE", role="eng"))
    add_agent("node-2", "cpus:8")
    booking = made(api, "reservations", role="eng", resources="cpus:5", count=2)
    mesos.post(SCHEDULE, schedule := {"windows": [window("node-1")]})

    for _ in range(2):
        mesos.call("MARK_AGENT_GONE", agent_id=id_of(node))
    mesos.call("MARK_AGENT_GONE", 404, agent_id={"value": id_of(node)["value"] + "99"})
    assert (scheduler.statuses()[-1]["state"], Task.objects.get(job=job).state) == ("TASK_GONE_BY_OPERATOR", "waiting")
    assert reply(api.get("/api/reservations/"))["results"] == [booking | {"count": 1, "slots": {"node-2": 1}}]
    assert mesos.get(SCHEDULE) == schedule
