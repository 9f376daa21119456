from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.cycles.models import Pool
from cluster.cycles.wakeups import AGENTS
from cluster.workloads.models import Task
from tests.rest.stage import add_agent, finish, later, listed, made, refusal, reply, start, submit, trail
from tests.support.attempts import append_log


@pytest.fixture
def agent(db):
    return add_agent("node-1", "cpus:4;gpus:2;ports:[9000-9009]")


def log(client, task, **query):
    response = client.get(f"/api/tasks/{task.pk}/log/", query, headers={"Accept": "text/plain"})
    assert response.status_code == 200
    return response.getvalue()


def test_a_waiting_job_says_why_in_lists_too(api, agent):
    made(api, "roles", name="eng", limit={"cpus": 1})
    limited = submit(api, role="eng", count=2)
    start(limited, agent)
    submit(api, resources={"cpus": 5})
    too_big, at_limit = listed(api, "jobs", "reasons")
    assert [reason["code"] for reason in too_big + at_limit] == ["too_big", "limit"]
    assert "eng" in at_limit[0]["message"]
    assert reply(api.get(f"/api/jobs/{limited}/"))["reasons"] == at_limit


def test_jobs_and_tasks_are_filtered_with_case_sensitive_roles(api, api_as, member, agent):
    for role in ("eng/ml", "Eng/ml", "engine", "e_g/ml"):
        made(api, "roles", name=role)
    own = submit(api_as(member), role="eng", name="Sweep", count=2)
    below, capital, _, _ = (submit(api, role=role) for role in ("eng/ml", "Eng/ml", "engine", "e_g/ml"))
    task = start(own, agent)
    reply(api.post(f"/api/jobs/{capital}/cancel/"))
    assert listed(api, "jobs", role="eng") == [own]
    assert listed(api, "jobs", role="ENG") == []
    assert listed(api, "jobs", within="eng") == [below, own]
    assert listed(api, "jobs", "role", within="e_g") == ["e_g/ml"]
    assert listed(api, "jobs", state="running,Cancelled") == [capital, own]
    assert listed(api, "jobs", state=["running", "cancelled"], ordering="id") == [own, capital]
    assert listed(api, "jobs", owner="member", search="swe", agent="node-1", since=later(hours=-1)) == [own]
    assert listed(api, "tasks", "job", within="Eng") == [capital]
    assert listed(api, "tasks", job=own, state="running") == listed(api, "tasks", agent="node-1") == [task.pk]
    assert listed(api, "tasks", "index", role="eng", group=0, index=0) == [0]


def test_a_task_shows_its_latest_attempt_and_on_its_own_route_all_that_ended(api, agent):
    job = submit(api, restart="on-failure", resources={"gpus": 1, "ports": 1})
    finish(start(job, agent, gpus=[0], ports=[9000]), exit_code=3)
    task = start(job, agent, gpus=[1], ports=[9001])
    shown = reply(api.get(f"/api/tasks/{task.pk}/"))
    (attempt,) = shown.pop("attempts")
    assert (attempt["number"], attempt["outcome"], attempt["exit_code"], attempt["gpus"]) == (1, "failed", 3, [0])
    assert (shown["state"], shown["attempt"], shown["agent"]) == ("running", 2, "node-1")
    assert (shown["gpus"], shown["ports"], shown["exit_code"]) == ([1], [9001], None)
    assert reply(api.get("/api/tasks/"))["results"] == [shown]


def test_a_log_is_plain_text_that_can_be_followed(api, agent):
    job = submit(api, restart="always")
    assert log(api, Task.objects.get()) == b""
    task = start(job, agent)
    append_log(task.pk, 1, 0, b"first")
    finish(task)
    start(job, agent)
    append_log(task.pk, 2, 0, b"<script>\xff\n")
    assert log(api, task) == b"<script>\xff\n"
    assert log(api, task, offset=8) == b"\xff\n"
    assert log(api, task, offset=2**63 - 1) == b""
    assert log(api, task, attempt=1) == b"first"
    response = api.get(f"/api/tasks/{task.pk}/log/")
    assert (response["Content-Type"], response["X-Content-Type-Options"]) == ("text/plain; charset=utf-8", "nosniff")
    assert "from 0 to 2" in refusal(api.get(f"/api/tasks/{task.pk}/log/?attempt=3"), "attempt")
    assert "whole number" in refusal(api.get(f"/api/tasks/{task.pk}/log/?offset=-1"), "offset")


@pytest.mark.parametrize(
    ("level", "roles", "sees"),
    [
        ("member", ["eng"], True),
        ("member", ["eng/ml"], True),
        ("member", ["eng/ml/vision", "Eng", "en"], False),
        ("viewer", ["eng"], True),
        ("viewer", [], False),
        ("operator", [], True),
    ],
)
def test_log_command_and_environment_are_for_the_roles_members(api, api_as, make_user, level, roles, sees):
    made(api, "roles", name="eng/ml")
    job = submit(api, role="eng/ml", command="echo secret-one", env={"KEY": "secret-two"})
    client = api_as(make_user("reader", level, roles))
    for address in ("/api/jobs/", f"/api/jobs/{job}/"):
        assert client.get(address).text.count("secret-") == (2 if sees else 0)
    assert client.get(f"/api/tasks/{Task.objects.get().pk}/log/").status_code == (200 if sees else 403)


def test_cancelling_a_waiting_job_ends_it_at_once(api):
    job = reply(api.post(f"/api/jobs/{submit(api, count=3)}/cancel/"))
    assert (job["state"], job["tasks"]["cancelled"], job["reasons"]) == ("cancelled", 3, [])
    assert job["ended_at"] == job["cancelled_at"] is not None


def test_running_tasks_are_given_the_grace_period_and_their_agent_is_woken(
    api, agent, request, django_capture_on_commit_callbacks
):
    woken = []
    request.addfinalizer(AGENTS.listen(woken.extend))
    reply(api.patch("/api/policy/", {"grace": 90}))
    job = submit(api, count=3)
    soon = timezone.now() + timedelta(seconds=5)
    running, evicted = start(job, agent), start(job, agent, [1], stop_cause="priority", kill_at=soon)
    with django_capture_on_commit_callbacks(execute=True):
        shown = reply(api.post(f"/api/jobs/{job}/cancel/"))
    assert (shown["state"], shown["tasks"]["running"], shown["tasks"]["cancelled"]) == ("running", 2, 1)
    assert woken == [agent.pk]
    running.refresh_from_db(), evicted.refresh_from_db()
    assert (running.stop_cause, running.kill_at) == ("cancel", running.job.cancelled_at + timedelta(seconds=90))
    assert (evicted.stop_cause, evicted.kill_at) == ("cancel", soon)

    finish(running, 143, stopped=True), finish(evicted, 143, stopped=True)
    assert listed(api, "jobs", "state") == ["cancelled"]


def test_cancelling_again_or_too_late_changes_nothing(api, agent):
    stopping, finished = submit(api), submit(api)
    start(stopping, agent)
    finish(start(finished, agent))
    reply(api.post(f"/api/jobs/{stopping}/cancel/"))
    before = list(Task.objects.values()), Pool.objects.get().revision
    reply(api.post(f"/api/jobs/{stopping}/cancel/"))
    assert reply(api.post(f"/api/jobs/{finished}/cancel/"))["state"] == "succeeded"
    assert (list(Task.objects.values()), Pool.objects.get().revision) == before
    assert len(trail(api, "job.cancel")) == 1


def test_a_member_cannot_cancel_a_teammates_job(api_as, member, make_user):
    job = submit(api_as(member), role="eng")
    response = api_as(make_user("teammate", "member", ["eng"])).post(f"/api/jobs/{job}/cancel/")
    assert "somebody else's job" in reply(response, 403)["detail"]


def test_a_job_that_partly_runs_is_found_by_its_waiting_tasks(api):
    agent = add_agent("node-1")
    partly, wholly = submit(api, count=2), submit(api)
    for job in (partly, wholly):
        start(job, agent)
    assert (listed(api, "jobs", state="waiting"), listed(api, "jobs", task_state="waiting")) == ([], [partly])
