import pytest
from django.core.exceptions import PermissionDenied

from allocation.errors import BadInput
from cluster.fleet.models import Reservation
from cluster.fleet.services import Conflict, reserve_parcel, unreserve_parcel
from cluster.frameworks.models import Offer
from cluster.mesos_json.resources import parse_parcel
from tests.mesos.operator.stage import id_of, reserved
from tests.mesos.scheduler.stage import Inside, end
from tests.rest.stage import add_agent, later, made, refusal, reply, submit, trail
from tests.support.attempts import run_pool_cycle
from tests.support.schedulers import resources, task


def rest_view(api, *fields):
    return [tuple(row[name] for name in fields) for row in reply(api.get("/api/reservations/"))["results"]]


def test_what_mesos_reserves_merges_reads_back_and_is_given_back_in_parts(mesos, api, node):
    db = {"app": "db"}
    mesos.reserve(node, reserved(labels=db, cpus=2, ports=[(7000, 7009)]))
    mesos.call("RESERVE_RESOURCES", 202, agent_id=id_of(node), resources=reserved(labels=db, cpus=0.5, mem=64))
    whole = {"cpus": 2.5, "mem": 64, "ports": [[7000, 7009]]}
    assert rest_view(api, "role", "agent", "resources", "principal", "labels") == [
        ("eng", "node-1", whole, "admin", [{"key": "app", "value": "db"}])
    ]
    slave = mesos.slave(node)
    assert parse_parcel(slave["reserved_resources_full"]["eng"]) == parse_parcel(reserved(labels=db, **whole))
    assert slave["reserved_resources"] == {
        "eng": {"cpus": 2.5, "mem": 64, "disk": 0, "gpus": 0, "ports": "[7000-7009]"}
    }
    assert slave["unreserved_resources"] == {"cpus": 5.5, "mem": 4032, "disk": 0, "gpus": 0, "ports": "[7010-7099]"}

    mesos.unreserve(node, reserved(cpus=1), 409)
    mesos.unreserve(node, reserved(labels=db, cpus=1, mem=65), 409)
    mesos.unreserve(node, reserved(labels=db, ports=[(7009, 7010)]), 409)
    mesos.unreserve(node, reserved(labels=db, cpus=1, mem=64, ports=[(7002, 7003)]))
    assert rest_view(api, "resources") == [({"cpus": 1.5, "ports": [[7000, 7001], [7004, 7009]]},)]
    rest = mesos.slave(node)["reserved_resources_full"]["eng"]
    mesos.call("UNRESERVE_RESOURCES", 202, agent_id=id_of(node), resources=rest)
    assert rest_view(api) == []
    assert [len(trail(api, f"reservation.{deed}")) for deed in ("create", "update", "delete")] == [1, 2, 1]


def test_what_rest_reserves_is_dynamic_with_no_principal(mesos, api, node):
    made(api, "reservations", role="eng", agent="node-1", resources="cpus:1;ports:[7050-7051]")
    made(api, "reservations", role="eng", agent="node-1", resources="mem:8", start=later(days=1))
    made(api, "reservations", role="default", agent="node-1", resources="cpus:2", static=True)
    dynamic = reserved(principal=None, cpus=1, ports=[(7050, 7051)])
    static = resources({"role": "default", "reservations": [{"type": "STATIC", "role": "default"}]}, cpus=2)
    assert mesos.slave(node)["reserved_resources_full"] == {"eng": dynamic, "default": static}
    (agent,) = mesos.read("GET_AGENTS")["agents"]
    assert agent["total_resources"][-3:] == static + dynamic
    assert agent["agent_info"]["resources"][-1:] == static

    mesos.unreserve(node, static, 400)
    mesos.unreserve(node, dynamic)
    assert rest_view(api, "resources") == [({"mem": 8},), ({"cpus": 2},)]


def test_a_booking_is_given_back_one_agent_at_a_time(mesos, api, node):
    add_agent("node-2", "cpus:8")
    made(api, "reservations", role="eng", resources="cpus:4", count=4, end=later(days=1))
    mesos.unreserve(node, reserved(principal=None, cpus=5))
    assert rest_view(api, "resources", "slots", "count") == [
        ({"cpus": 4}, {"node-2": 2}, 2),
        ({"cpus": 3}, {"node-1": 1}, 1),
    ]
    assert len(set(rest_view(api, "end"))) == 1


def test_changing_the_resources_keeps_named_ports_only_if_their_number_stays(api, node):
    id = made(api, "reservations", role="eng", agent="node-1", resources="ports:[7000-7001]")["id"]
    path = f"/api/reservations/{id}/"
    assert reply(api.patch(path, {"resources": "cpus:1;ports:2"}))["resources"] == {"cpus": 1, "ports": [[7000, 7001]]}
    assert reply(api.patch(path, {"resources": {"ports": [[7001, 7005]]}}))["resources"] == {"ports": [[7001, 7005]]}
    assert reply(api.patch(path, {"resources": "cpus:1"}))["resources"] == {"cpus": 1}
    assert "takes an agent" in refusal(
        api.post("/api/reservations/", {"role": "eng", "resources": "ports:[1-2]"}), "ports"
    )


@pytest.mark.parametrize(
    ("entries", "status", "said"),
    [
        ([], 400, "names nothing"),
        (resources(cpus=1), 400, "dynamically reserved"),
        (resources({"role": "eng"}, cpus=1), 400, "dynamically reserved"),
        (reserved(principal=None, cpus=1), 400, "must be 'admin'"),
        (reserved(principal="member", cpus=1), 400, "must be 'admin'"),
        ([reserved(cpus=1)[0] | {"allocation_info": {"role": "eng"}}], 400, "allocation_info"),
        (reserved(gpus=0.5), 400, "whole"),
        (reserved(vlans=[(1, 2)]), 400, "only scalars and ranges of ports"),
        (reserved(cpus=1) + reserved("ops", cpus=7), 409, "no room for 7 CPUs"),
        (reserved(licences=1), 409, "no room"),
        (reserved(ports=[(80, 80)]), 409, "port 80 is not among its ports"),
        (reserved(ports=[(7000, 7001)]), 409, "port 7001 is reserved already"),
        (reserved(mem=2048), 409, "above its limit"),
    ],
)
def test_a_refusal_reserves_nothing(mesos, api, node, entries, status, said):
    reply(api.patch("/api/roles/eng/", {"limit": {"mem": 1024}}))
    mesos.reserve(node, reserved("default", cpus=1, ports=[(7001, 7001)]))
    assert said in mesos.reserve(node, entries, status)
    assert Reservation.objects.count() == 1


@pytest.mark.parametrize("is_busy", [False, True])
def test_a_limit_above_counts_what_is_reserved_on_every_agent(mesos, api, node, is_busy):
    reply(api.patch("/api/roles/eng/", {"limit": {"cpus": 5}}))
    submit(api, resources={"mem": 1})
    for number in (2, 3):
        mesos.reserve(add_agent(f"node-{number}"), reserved("eng/ci", cpus=2) + reserved("engine", cpus=1))
    if is_busy:
        run_pool_cycle()
    assert "would have 6 CPUs reserved" in mesos.reserve(node, reserved("eng/web", cpus=2), 409)
    mesos.reserve(node, reserved("eng/web", cpus=1))


def test_fields_and_the_agent_must_be_there(mesos, node):
    assert "resources: is required" in mesos.post("/reserve", "slaveId=node-1", 400)
    assert "No agent found" in mesos.post("/reserve", "slaveId=other&resources=[]", 400)
    assert "not JSON" in mesos.post("/unreserve", "slaveId=node-1&resources=cpus:1", 400)


def test_offers_in_the_way_are_rescinded_at_once(mesos, api, node, member):
    scheduler = Inside(member, role="eng")
    for change in (
        lambda: mesos.reserve(node, reserved(cpus=2)),
        lambda: mesos.unreserve(node, reserved(cpus=1)),
        lambda: made(api, "reservations", role="default", agent="node-1", resources="cpus:1"),
        lambda: reply(api.patch(f"/api/reservations/{Reservation.objects.last().pk}/", {"resources": "cpus:2"})),
        lambda: reply(api.delete(f"/api/reservations/{Reservation.objects.last().pk}/"), 204),
    ):
        run_pool_cycle()
        assert scheduler.read()[-1]["type"] == "OFFERS"
        change()
        assert not Offer.objects.exists()
        assert [event["type"] for event in scheduler.read()] == ["RESCIND"]


def test_what_a_frameworks_task_has_is_neither_reserved_nor_unreserved_from_under_it(mesos, api, node, member):
    mesos.reserve(node, reserved(cpus=3, ports=[(7000, 7001)]))
    scheduler = Inside(member, role="eng")
    run_pool_cycle()
    (offer,) = scheduler.read()[-1]["offers"]["offers"]
    held = reserved(cpus=2, ports=[(7000, 7000)]) + resources(cpus=4, ports=[(7010, 7010)])
    scheduler.launch(offer, task("one", offer, more={"resources": held}))
    path = f"/api/reservations/{Reservation.objects.get().pk}/"

    mesos.reserve(node, reserved(cpus=2), 409)
    assert "port 7010 is in use" in mesos.reserve(node, reserved(ports=[(7010, 7010)]), 409)
    assert "tasks are running on the reservation" in mesos.unreserve(node, reserved(cpus=2), 409)
    mesos.unreserve(node, reserved(ports=[(7000, 7000)]), 409)
    assert "stop them first" in refusal(api.delete(path))
    assert "stop them first" in refusal(api.patch(path, {"principal": "other"}))
    for cpus in (4, 3):
        reply(api.patch(path, {"resources": {"cpus": cpus, "ports": 2}}))
    assert "no room" in reply(api.patch(path, {"resources": "cpus:5;ports:2"}), 400)["resources"][0]
    mesos.unreserve(node, reserved(cpus=1, ports=[(7001, 7001)]))
    mesos.reserve(node, reserved("default", cpus=2))

    end("one", exit_code=0)
    reply(api.delete(path), 204)


def test_a_job_that_only_borrows_is_not_in_the_way(mesos, api, node):
    submit(api, resources={"cpus": 8})
    run_pool_cycle()
    mesos.reserve(node, reserved(cpus=8))


def test_a_member_reserves_from_offers_in_its_role_and_gives_back_only_that(api, node, member, outsider):
    parcel = parse_parcel(reserved(principal=None, cpus=2))
    made(api, "reservations", role="eng", agent="node-1", resources="cpus:2")
    reply(api.patch("/api/roles/eng/", {"limit": {"cpus": 5}}))
    for act in (reserve_parcel, unreserve_parcel):
        for user, role in ((member, None), (outsider, "eng")):
            with pytest.raises(PermissionDenied):
                act(node, parcel, by=user, offered_in=role)
        with pytest.raises(BadInput, match="an offer to the role 'sales'"):
            act(node, parcel, by=outsider, offered_in="sales")

    reserve_parcel(node, parcel, by=member, offered_in="eng")
    with pytest.raises(Conflict, match="above its limit"):
        reserve_parcel(node, parcel, by=member, offered_in="eng")
    unreserve_parcel(node, parcel, by=member, offered_in="eng")
    with pytest.raises(PermissionDenied, match="that an operator made"):
        unreserve_parcel(node, parcel, by=member, offered_in="eng")
    assert rest_view(api, "resources") == [({"cpus": 2},)]
