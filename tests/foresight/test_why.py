"""Asking why, through REST and the console, with real cycles."""

import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.cycles.models import DEFAULT_POOL
from cluster.cycles.runner import Runner
from cluster.demo.framework import SimulatedFramework, Trade
from cluster.fleet.models import Agent
from tests.rest.stage import add_agent, later, made, refusal, reply, submit


def cycle(**ago):
    Runner(DEFAULT_POOL).cycle(timezone.now() - timedelta(**ago))


def why(client, job):
    return reply(client.get(f"/api/jobs/{job}/why/"))


def links(client, job):
    page = client.get(f"/ui/jobs/{job}/why/").content.decode()
    remedies = re.search('id="why-remedies".*?</ul>', page, re.DOTALL)[0]
    return [
        (text, html.unescape(url)) for url, text in re.findall('class="button small" href="(.*?)">(.*?)<', remedies)
    ]


@pytest.fixture
def limited(api, member):
    add_agent("node-1", "cpus:4")
    reply(api.patch("/api/roles/eng/", {"limit": {"cpus": 1, "mem": "1GiB"}}))
    job = submit(api, role="eng", name="<b>sweep", count=3, time_limit="1h")
    cycle()
    return job


def test_the_record(api_as, viewer, limited):
    record = why(api_as(viewer), limited)
    [reason], [holding] = record["reasons"], record["holders"]
    assert (reason["role"], reason["shortfalls"]) == ("eng", [{"resource": "cpus", "asked": 1, "available": 0}])
    assert (record["waiting_tasks"], record["place"]["position"], record["tried_all"]) == (2, 1, True)
    assert holding["jobs"] == [{"id": limited, "name": "<b>sweep", "amount": 1, "preemptible": 1, "tasks": 1}]
    assert record["remedies"][0]["message"] == "Raise the limit of eng to 3 CPUs, and 2 tasks start now."
    assert later(minutes=59) < record["estimate"]["at"] < later(minutes=61)


def test_a_remedy_can_be_previewed_and_saved(api, limited):
    [step] = why(api, limited)["remedies"][0]["steps"]
    [role] = step["preview"]["roles"]
    assert (step["who"], role) == ("admin", {"name": "eng", "limit": {"cpus": 3, "mem": 1024}})
    assert reply(api.post("/api/preview/", step["preview"]))["starts"] == [{"job": limited, "tasks": 2}]
    reply(api.patch("/api/roles/eng/", role))
    cycle()
    assert (why(api, limited)["estimate"], reply(api.get(f"/api/jobs/{limited}/"))["tasks"]["running"]) == (None, 3)


def test_only_those_who_may_save_a_remedy_get_its_link(signed_in, admin, viewer, limited):
    text, url = links(signed_in(admin), limited)[0]
    assert (text, url) == (
        "Preview this",
        f"/ui/roles/eng/?edit=&limit.cpus=3&limit.mem=1+GiB&next=%2Fui%2Fjobs%2F{limited}%2F",
    )
    assert links(signed_in(viewer), limited) == []
    assert "<b>" not in signed_in(viewer).get(f"/ui/jobs/{limited}/why/").content.decode()


def test_every_kind_of_link_opens_its_form(api, signed_in, admin):
    add_agent("node-1", "cpus:4")
    add_agent("node-2", "cpus:4")
    add_agent("node-3", "cpus:4")
    made(api, "roles", name="other")
    made(api, "roles", name="own")
    window = made(api, "maintenance", agents=["node-2"], start=later(hours=2), end=later(hours=3))["id"]
    booking = made(api, "reservations", role="other", agent="node-3", resources="cpus:4")["id"]
    submit(api, role="own", count=4)
    cycle(minutes=5)
    job = submit(api, role="own", preemptible=False)
    steps = {step["kind"]: step for remedy in why(api, job)["remedies"] for step in remedy["steps"]}
    assert steps["window"]["preview"] == {"delete": {"maintenance": [window]}}
    assert steps["reservation"]["preview"] == {"delete": {"reservations": [booking]}}
    assert (steps["time_limit"]["resubmit"], steps["priority"]["priority"]) == ({"time_limit": 6900}, 1)
    browser = signed_in(admin)
    found = links(browser, job)
    assert len(found) == len(steps) == 5
    assert [browser.get(url).status_code for _, url in found] == [200] * 5


def test_steps_that_one_form_makes_are_previewed_together(api, signed_in, admin):
    add_agent("node-1", "cpus:4")
    made(api, "roles", name="small", limit="cpus:1")
    submit(api, count=4)
    cycle(minutes=5)
    job = submit(api, role="small", resources="cpus:4")
    assert ["limit", "guarantee"] in [[step["kind"] for step in it["steps"]] for it in why(api, job)["remedies"]]
    browser = signed_in(admin)
    [url] = [url for text, url in links(browser, job) if text == "Preview this" and "guarantee" in url]
    assert "<strong>1</strong> task would start" in browser.get(url).content.decode()


def test_frameworks_hold_room_and_have_it_on_offer(api, admin):
    add_agent("node-1", "cpus:4;mem:4GiB")
    framework = SimulatedFramework(Trade("spark", "default", 2, "cpus:1;mem:1GiB", "true"), admin)
    cycle()
    job = submit(api, resources="cpus:3")
    record = why(api, job)
    assert "only on offer to frameworks" in record["reasons"][1]["message"]
    assert record["remedies"] == []
    framework.take_turn(timezone.now())
    cycle()
    [holding] = why(api, job)["holders"]
    assert [(it["name"], it["amount"]) for it in holding["frameworks"]] == [("spark", 2)]


def test_a_deactivated_agent_is_a_reason(api):
    Agent.objects.filter(pk=add_agent("node-1").pk).update(deactivated=True)
    [reason] = why(api, submit(api))["reasons"]
    assert (reason["message"], reason["rules_out"]) == ("1 agent that could run it is deactivated: node-1.", 1)


HOPELESS = {
    "A task asks for 9 CPUs, and the largest agent has 4.": {"resources": "cpus:9"},
    "The constraint 'rack == r9' rules out 2 of 2 agents.": {"constraints": "rack == r9"},
    "Role small is limited to 1 CPU, and a task alone asks for 2.": {"role": "small", "resources": "cpus:2"},
    "The gang needs 9 tasks at once, and the empty cluster takes 8.": {"gang": True, "count": 9},
    "The gang needs 5 tasks at once, and the empty cluster takes 4.": {"gang": True, "count": 5, "same": "rack"},
    "The gang needs 3 tasks at once, and the empty cluster takes 2.": {
        "gang": True,
        "count": 3,
        "max_per": {"rack": 1},
    },
}


@pytest.mark.django_db(transaction=True)
def test_a_job_that_can_never_fit_is_warned_of(api):
    add_agent("node-1", rack="r1")
    add_agent("node-2", rack="r2")
    made(api, "roles", name="small", limit="cpus:1")
    fine = [{"count": 99}, {"gang": True, "count": 8}, {"constraints": "rack == r1"}]
    jobs = [{"command": "true"} | job for job in (*HOPELESS.values(), *fine)]
    warnings = [job["warnings"] for job in reply(api.post("/api/jobs/", jobs), 201)]
    assert warnings == [*([message] for message in HOPELESS), [], [], []]
    assert made(api, "jobs", **jobs[0])["warnings"] == warnings[0]
    add_agent("large", "cpus:16")
    assert reply(api.post("/api/jobs/", jobs[:1]), 201)[0]["warnings"] == []


def test_changing_a_priority(api, api_as, outsider, limited):
    assert reply(api.post(f"/api/jobs/{limited}/priority/", {"priority": -3}))["priority"] == -3
    assert refusal(api.post(f"/api/jobs/{limited}/priority/", {"priority": "high"}), "priority")
    assert api_as(outsider).post(f"/api/jobs/{limited}/priority/", {"priority": 1}).status_code == 403
