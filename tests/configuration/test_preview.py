import pytest

from tests.configuration.steps import changes, everything
from tests.rest.stage import later, made, refusal, reply, submit
from tests.support.attempts import run_pool_cycle

pytestmark = pytest.mark.usefixtures("agents")


def preview(client, **proposal):
    return reply(client.post("/api/preview/", proposal))


@pytest.fixture
def capped(api):
    """A job with 2 of its 6 tasks running."""
    made(api, "roles", name="eng", weight=3, limit="gpus:2")
    job = submit(api, name="train", role="eng", count=6, resources="cpus:1;gpus:1")
    run_pool_cycle()
    return job


def test_a_raised_limit_shows_starts_and_shares_and_leaves_no_trace(api, capped, django_capture_on_commit_callbacks):
    before = everything()
    with django_capture_on_commit_callbacks() as nudges:
        answer = preview(api, roles=[{"name": "eng", "limit": {"gpus": 5}}])
    assert (everything(), nudges) == (before, [])
    assert (answer["starts"], answer["evictions"]) == ([{"job": capped, "tasks": 3}], [])
    assert [(effect["kind"], effect["name"]) for effect in answer["effects"]] == [("start", "train")]
    assert answer["changes"][0]["differences"] == ["limit: 2 GPUs → 5 GPUs"]  # its weight stays
    (shares,) = answer["shares"]
    assert [shares[side]["scarce_shares"]["gpus"] for side in ("before", "after")] == [2 / 8, 5 / 8]


def test_nothing_proposed_is_nothing_changed(api_as, viewer, capped):
    answer = preview(api_as(viewer))
    assert (answer["starts"], answer["evictions"], answer["changes"]) == ([], [], [])


def test_a_proposed_job_may_use_a_proposed_role(api, capped):
    before = everything()
    answer = preview(api, roles=[{"name": "new"}], jobs=[{"role": "new", "count": 9, "resources": "gpus:1"}])
    assert (answer["starts"], answer["effects"][0]["proposed"]) == ([{"job": capped + 1, "tasks": 6}], 0)
    assert everything() == before


def test_a_window_evicts_now_or_later(api, capped):
    both = {"agents": ["gpu-1", "gpu-2"]}
    assert preview(api, maintenance=[both])["evictions"] == [{"job": capped, "tasks": 2}]
    soon = preview(api, maintenance=[both | {"start": later(minutes=10)}])
    assert (soon["evictions"], soon["effects"][0]["later"]) == ([{"job": capped, "tasks": 2}], True)
    tomorrow = preview(api, maintenance=[both | {"start": later(days=1)}])
    assert tomorrow["evictions"] == []
    assert [(each["kind"], each["tasks"], each["later"]) for each in tomorrow["effects"]] == [("eviction", 2, True)]


def test_a_row_is_changed_or_deleted_by_its_id(api):
    drain = made(api, "maintenance", agents=["gpu-1", "gpu-2"])["id"]
    job = submit(api, count=8, resources="gpus:1")
    made(api, "roles", name="old/team")
    assert preview(api, maintenance=[{"id": drain, "agents": ["gpu-1"]}])["starts"] == [{"job": job, "tasks": 4}]
    answer = preview(api, delete={"maintenance": drain, "roles": ["old", "old/team"]})
    assert answer["starts"] == [{"job": job, "tasks": 8}]
    assert [title for _, title in changes(answer)] == [f"maintenance window {drain}", "role old/team", "role old"]


def test_a_quota_that_cannot_be_met_is_warned_of(api):
    warnings = preview(api, roles=[{"name": "eng", "guarantee": "gpus:9"}])["warnings"]
    assert warnings == ["Guarantees add up to 9 GPUs, but the cluster has 8 GPUs."]


@pytest.mark.parametrize(
    ("proposal", "field", "cause"),
    [
        ({"roles": [{"name": "eng", "guarantee": "gpus:3"}]}, "roles[0].guarantee.gpus", "above the limit of 2 GPUs"),
        ({"roles": [{"weight": 2}]}, "roles[0].name", "is required"),
        ({"roles": [{"name": ["eng"]}]}, "roles[0].name", "not a role name"),
        ({"roles": ["eng"]}, "roles[0]", "must be a map"),
        ({"policy": {"grace": -1}}, "policy.grace", "cannot be negative"),
        ({"maintenance": [{"agents": "gpu-1", "end": "2020-01-01T00:00Z"}]}, "maintenance[0].end", "in the past"),
        ({"reservations": [{"id": 10**30}]}, "reservations[0].id", "there is no reservation"),
        ({"jobs": [{"role": "enj"}]}, "jobs[0].role", "did you mean 'eng'"),
        ({"delete": {"roles": "eng"}}, "delete.roles", "in use by unfinished jobs"),
        ({"delete": {"maintenance": [7]}}, "delete.maintenance", "there is no maintenance window 7"),
        ({"role": []}, "role", "did you mean 'roles'"),
    ],
)
def test_it_is_refused_as_saving_would_be(api, capped, proposal, field, cause):
    assert cause in refusal(api.post("/api/preview/", proposal), field)


def test_it_takes_the_level_that_saving_takes(api_as, capped, member):
    client = api_as(member)
    assert preview(client, jobs=[{"role": "eng"}])["starts"] == [{"job": capped + 1, "tasks": 1}]
    for proposal in ({"jobs": [{}]}, {"roles": [{"name": "eng"}]}, {"maintenance": [{"agents": "gpu-1"}]}):
        assert client.post("/api/preview/", proposal).status_code == 403


def test_a_scarce_resource_in_look_alike_letters_is_warned_of(api):
    (warning,) = preview(api, policy={"scarce": "\uff47\uff50\uff55\uff53"})["warnings"]
    assert warning.endswith("did you mean 'gpus'?")
