import pytest

from tests.configuration.steps import applied, everything, send
from tests.rest.stage import later, made, reply

pytestmark = pytest.mark.usefixtures("agents")

ROWS = {
    "roles": ({"name": "eng/ml", "limit": "gpus:2"}, {"limit": "gpus:3"}, {"weight": 2}, "limit: 2 GPUs → 3 GPUs"),
    "reservations": ({"role": "default", "resources": "cpus:1"}, {"count": 2}, {"count": 3}, "count: 1 → 2"),
    "maintenance": ({"agents": ["gpu-1"]}, {"reason": "fans"}, {"end": later(days=1)}, "fans"),
    "policy": (None, {"grace": 5}, {"grace": 6}, "grace: 30s → 5s"),
}


@pytest.mark.parametrize("route", ROWS)
def test_the_second_of_two_changes_is_told_of_the_first(api, api_as, make_user, route):
    fields, theirs, mine, difference = ROWS[route]
    row = fields and made(api, route, **fields)
    address = f"/api/{route}/{row.get('id') or row['name']}/" if row else "/api/policy/"
    seen = {"If-Match": api.get(address)["ETag"]}
    saved = api_as(make_user("bob", "admin")).patch(address, theirs, headers=seen)
    assert saved["ETag"] == api.get(address)["ETag"] != seen["If-Match"]

    before = everything()
    refused = api.patch(address, mine, headers=seen)
    detail = reply(refused, 412)["detail"]
    assert ("bob changed" in detail, difference in detail, "admin" in detail) == (True, True, False)
    assert refused.json()["current"].items() <= saved.json().items()
    assert not row or api.delete(address, headers=seen).status_code == 412
    assert everything() == before
    assert api.patch(address, mine, headers={"If-Match": f"W/{refused['ETag']}"}).status_code == 200
    assert api.patch(address, theirs, headers={"If-Match": "*"}).status_code == 200


def test_a_version_follows_the_quota_and_not_the_use(api):
    version = api.get("/api/roles/default/")["ETag"]
    made(api, "jobs", command="true")
    assert api.get("/api/roles/default/")["ETag"] == version


def test_a_file_is_applied_only_to_what_its_dry_run_saw(api):
    file = {"roles": [{"name": "eng", "weight": 2}]}
    version = applied(api, file, "dry_run")["version"]
    assert api.get("/api/configuration/")["ETag"] == f'"{version}"'
    made(api, "roles", name="eng", weight=5)
    assert {"name": "eng", "weight": 5} in reply(send(api, file, **{"If-Match": version}), 412)["current"]["roles"]
    assert reply(send(api, file, **{"If-Match": applied(api, file, "dry_run")["version"]}))["applied"]
