import pytest
from django.test import Client

from cluster.mesos.operator import v0, v1
from tests.mesos.operator.stage import Operator, basic, id_of, reserved, window
from tests.support.people import PASSWORD
from tests.support.schedulers import resources

READS = [route for route, methods in v0.ROUTES.items() if "GET" in methods]
BUILT = [route for route in READS if route not in ("create-volumes", "destroy-volumes", "files", "logging/toggle")]


def test_only_three_routes_answer_without_a_login(db, client):
    for route, methods in [*v0.ROUTES.items(), ("api/v1", ["POST"])]:
        for method in methods:
            reply = client.generic(method, f"/{route}", '{"type": "GET_HEALTH"}', "application/json")
            assert (reply.status_code, reply["WWW-Authenticate"]) == (401, 'Basic realm="Evenhand"'), route
    assert client.get("/master/health/").content == b""
    assert client.get("/version").json()["version"] == "1.11.0"
    assert client.get("/redirect", headers={"Host": "master:5051"})["Location"] == "//master:5051"
    assert client.get("/redirect").status_code == 307


def test_a_password_is_a_login_and_a_wrong_one_is_not(viewer, client):
    assert client.get("/state", headers=basic("viewer", PASSWORD)).status_code == 200
    assert client.get("/state", headers=basic("viewer", "wrong")).status_code == 401


def test_a_viewer_reads_everything_under_every_spelling(viewer, node):
    mesos = Operator(viewer)
    for route in BUILT:
        assert mesos.get(f"/{route}").__class__ is mesos.get(f"/master/{route}/").__class__
    for call in v1.READS:
        mesos.read(call)
    assert mesos.get("/slaves/and/more") == mesos.get("/slaves")
    reply = mesos.http.post("/api/v1/operator", {"type": "GET_HEALTH", "stray": None}, "application/json")
    assert (reply.json(), reply["Connection"]) == ({"type": "GET_HEALTH", "get_health": {"healthy": True}}, "close")


def test_writes_take_the_levels_that_rest_does(member, operator, node):
    quota = {"role": "eng", "guarantee": resources(cpus=1)}
    for mesos in (Operator(member), Operator(operator)):
        mesos.send("PUT", "/weights", [{"role": "eng", "weight": 2}], 403)
        mesos.post("/quota", quota, 403)
        mesos.send("DELETE", "/quota/eng", expect=403)
        mesos.call("UPDATE_QUOTA", 403, quota_configs=[])
        mesos.call("MARK_AGENT_GONE", 403, agent_id=id_of(node))
        mesos.call("DRAIN_AGENT", 403, agent_id=id_of(node), mark_gone=True)
    for user, done, accepted in ((member, 403, 403), (operator, 200, 202)):
        mesos = Operator(user)
        mesos.reserve(node, reserved(principal=user.username, cpus=1), accepted)
        mesos.unreserve(node, reserved(principal=user.username, cpus=1), accepted)
        mesos.post("/maintenance/schedule", {"windows": window("node-1")}, done)
        mesos.post("/machine/down", {"hostname": "node-1"}, done)
        mesos.post("/machine/up", {"hostname": "node-1"}, done)
        for call in ("DEACTIVATE_AGENT", "DRAIN_AGENT", "REACTIVATE_AGENT"):
            mesos.call(call, done, agent_id=id_of(node))


def test_anonymous_access_has_the_level_of_its_user_and_is_not_for_pages(member, settings):
    settings.ANONYMOUS_USER = "member"
    mesos = Operator(None)
    assert mesos.get("/weights") == []
    mesos.send("PUT", "/weights", [{"role": "eng", "weight": 2}], 401)
    mesos.post("/teardown", "frameworkId=any", 401)
    assert Client().get("/weights", headers={"Origin": "https://elsewhere.example"}).status_code == 401
    assert Client().get("/weights", headers=basic("member", "wrong")).status_code == 401


def test_a_wrong_method_says_which_are_right(mesos):
    for path, allowed in {"/weights": "GET, PUT", "/reserve": "POST", "/api/v1": "POST"}.items():
        reply = mesos.http.patch(path)
        assert (reply.status_code, reply["Allow"]) == (405, allowed)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ('{"type": "GET_HEALTH"}', {"CONTENT_TYPE": ""}, 400),
        ('{"type": "GET_HEALTH"}', {"CONTENT_TYPE": "application/x-protobuf"}, 415),
        ('{"type": "GET_HEALTH"}', {"HTTP_ACCEPT": "application/x-protobuf"}, 406),
        ('{"type": "GET_HEALTH"}', {"CONTENT_TYPE": "Application/JSON; charset=utf-8", "HTTP_ACCEPT": "*/*"}, 200),
        ('{"type": "GET_HEALTH"}', {"CONTENT_LENGTH": str(2**30)}, 413),
        ('{"type": "GET_HEALTH"', {}, 400),
        ("[" * 100_000, {}, 400),
        ("{}", {}, 400),
        ('{"type": "GET_LUNCH"}', {}, 400),
        ('{"type": "TEARDOWN"}', {}, 400),
        ('{"type": "TEARDOWN", "teardown": {"framework_id": {"value": "\\ud800\\u0000"}}}', {}, 400),
        ('{"type": "CREATE_VOLUMES"}', {}, 501),
        ('{"type": "LIST_FILES"}', {}, 501),
    ],
    ids=lambda part: str(part)[:40],
)
def test_v1_checks_a_call_as_mesos_does(mesos, body, headers, status):
    assert mesos.http.generic("POST", "/api/v1", body, "application/json", **headers).status_code == status


@pytest.mark.parametrize("junk", [None, True, -1, 1e400, "x", "\x00", [], [[]], {}, {"value": {}}], ids=repr)
def test_junk_in_any_field_is_never_a_fault_of_the_server(mesos, node, junk):
    for call, (form, _) in v1.WRITES.items():
        for field in form.model_fields:
            member = {"agent_id": id_of(node), field: junk} if call != "MARK_AGENT_GONE" else {field: junk}
            reply = mesos.http.post("/api/v1", {"type": call, call.lower(): member}, "application/json")
            assert reply.status_code in (200, 400), (call, field, reply.content)
    for route, methods in v0.ROUTES.items():
        for method in methods.keys() - {"GET"}:
            assert mesos.http.generic(method, f"/{route}", repr(junk).replace("'", '"')).status_code in (200, 400, 501)
