import pytest

from cluster.cycles.models import Pool
from tests.mesos.operator.stage import reserved
from tests.mesos.scheduler.stage import Inside
from tests.rest.stage import listed, made, reply, submit, trail
from tests.support.attempts import run_pool_cycle
from tests.support.schedulers import resources, value

pytestmark = pytest.mark.usefixtures("node")


def config(role, guarantees=None, limits=None):
    maps = {"guarantees": guarantees, "limits": limits}
    return {"role": role} | {name: {key: value(n) for key, n in its.items()} for name, its in maps.items() if its}


def quota_of(api, role):
    found = reply(api.get(f"/api/roles/{role}/"))
    return found["guarantee"], found["limit"]


def test_weights_read_back_both_ways(mesos, api):
    before = Pool.objects.get().revision
    mesos.send("PUT", "/weights", [{"role": "new/team", "weight": "2.5"}, {"role": "*", "weight": 3}])
    assert Pool.objects.get().revision == before + 1
    assert [reply(api.get(f"/api/roles/{name}/"))["weight"] for name in ("new/team", "default")] == [2.5, 3]
    assert {(entry["actor"], entry["door"]) for entry in trail(api, "role.update")} == {("admin", "mesos")}

    reply(api.patch("/api/roles/eng/", {"weight": 4}))
    mesos.call("UPDATE_WEIGHTS", weight_infos={"role": "*", "weight": 1})
    weights = [{"role": "eng", "weight": 4}, {"role": "new/team", "weight": 2.5}]
    assert mesos.get("/weights") == mesos.read("GET_WEIGHTS")["weight_infos"] == weights


@pytest.mark.parametrize("bad", [{"role": "b", "weight": 0}, {"role": "-b", "weight": 1}, {"role": "b"}])
def test_one_bad_weight_applies_none(mesos, api, bad):
    mesos.send("PUT", "/weights", [{"role": "a", "weight": 2}, bad], 400)
    assert listed(api, "roles", "name") == ["default", "eng"]


def test_the_older_quota_is_both_guarantee_and_limit(mesos, api):
    assert mesos.get("/quota") == {}
    mesos.post("/quota", {"role": "eng/ci", "guarantee": resources(cpus=2, mem=512)})
    amounts = {"cpus": 2, "mem": 512}
    assert quota_of(api, "eng/ci") == (amounts, amounts)
    assert mesos.get("/quota") == {
        "infos": [{"role": "eng/ci", "guarantee": resources({"role": "*"}, **amounts)}],
        "configs": [config("eng/ci", amounts, amounts)],
    }
    assert "has a quota already" in mesos.call(
        "SET_QUOTA", 400, quota_request={"role": "eng/ci", "guarantee": resources(cpus=1)}
    )

    mesos.send("DELETE", "/master/quota/eng/ci")
    assert quota_of(api, "eng/ci") == ({}, {})
    assert "has no quota" in mesos.call("REMOVE_QUOTA", 400, role="eng/ci")


@pytest.mark.parametrize("guarantee", [[], resources(ports=[(1, 2)]), reserved(cpus=1), resources(cpus=1) * 2])
def test_the_older_quota_takes_plain_scalars(mesos, guarantee):
    mesos.post("/quota", {"role": "eng", "guarantee": guarantee}, 400)


def test_guarantees_above_the_cluster_need_force_and_nested_ones_count_once(mesos, api):
    mesos.call("UPDATE_QUOTA", quota_configs=[config("eng", {"cpus": 6}), config("eng/ci", {"cpus": 5})])
    too_much = {"role": "ops", "guarantee": resources(cpus=3)}
    assert "add up to 9 CPUs, and the cluster has 8" in mesos.post("/quota", too_much, 409)
    mesos.call("UPDATE_QUOTA", 400, quota_configs=[config("ops", {"cpus": 3})])
    assert "ops" not in listed(api, "roles", "name")
    mesos.post("/quota", too_much | {"force": "true"})
    assert quota_of(api, "ops")[0] == {"cpus": 3}


def test_update_quota_replaces_all_or_nothing_and_reads_back_both_ways(mesos, api):
    made(api, "roles", name="ops", weight=2, guarantee={"cpus": 1}, limit={"mem": "1GiB", "gpus": 0})
    assert mesos.read("GET_QUOTA")["status"]["configs"] == [config("ops", {"cpus": 1}, {"mem": 1024, "gpus": 0})]

    for bad in (config("eng", {"cpus": 2}, {"cpus": 1}), config("eng", {"cpus": -1})):
        assert "role 'eng'" in mesos.call("UPDATE_QUOTA", 400, quota_configs=[config("ops"), bad])
    assert quota_of(api, "ops")[0] == {"cpus": 1}

    mesos.call("UPDATE_QUOTA", quota_configs=[config("ops"), config("eng", limits={"cpus": 0.5}), config("none")])
    assert (quota_of(api, "ops"), quota_of(api, "eng")) == (({}, {}), ({}, {"cpus": 0.5}))
    assert listed(api, "roles", "name") == ["default", "eng", "ops"]
    assert mesos.get("/weights") == [{"role": "ops", "weight": 2}]


def test_a_limit_below_current_use_needs_force(mesos, api, node):
    submit(api, role="eng", resources={"cpus": 2})
    run_pool_cycle()
    mesos.reserve(node, reserved(cpus=3))
    lower = [config("eng", limits={"cpus": 2})]
    assert "has 3 CPUs" in mesos.call("UPDATE_QUOTA", 400, quota_configs=lower)
    assert quota_of(api, "eng") == ({}, {})
    mesos.call("UPDATE_QUOTA", quota_configs=lower, force=True)
    assert quota_of(api, "eng") == ({}, {"cpus": 2})


def test_roles_add_up_their_subtrees(mesos, api, node, admin):
    made(api, "roles", name="eng/ci", limit={"cpus": 4})
    mesos.reserve(node, reserved("eng/ci", cpus=3))
    submit(api, role="eng/ci", resources={"cpus": 1})
    run_pool_cycle()
    scheduler = Inside(admin, role="eng/ci")
    run_pool_cycle()

    roles = {role["name"]: role for role in mesos.get("/roles")["roles"]}
    assert list(roles) == ["*", "eng", "eng/ci"]
    assert roles["eng/ci"] == {
        "name": "eng/ci",
        "weight": 1,
        "frameworks": [scheduler.id],
        "resources": {"cpus": 4, "mem": 4096},
        "allocated": {"cpus": 1},
        "offered": {"cpus": 3, "mem": 4096},
        "reserved": {"cpus": 3},
        "quota": {"role": "eng/ci", "guarantee": {}, "limit": {"cpus": 4}, "consumed": {"cpus": 3}},
    }
    assert (roles["eng"]["frameworks"], roles["eng"]["quota"]["consumed"]) == ([], {"cpus": 3})
    assert mesos.read("GET_ROLES")["roles"][2]["frameworks"] == [value(scheduler.id)]
