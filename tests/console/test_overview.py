from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.cycles.models import Pool
from cluster.fleet.models import Agent
from cluster.fleet.services import create_window, drain
from tests.console.pages import words


def headlines(console):
    return [finding.headline for finding in console.get("/ui/").context["findings"]]


def in_hours(hours):
    return (timezone.now() + timedelta(hours=hours)).isoformat()


def test_an_empty_cluster_says_what_to_do_next(console, lab):
    join, run = "evenhand agent \\ --server http://testserver", "evenhand run --cpus 1 -- echo hello"
    assert join in words(console.get("/ui/"))
    assert join in words(console.get("/ui/agents/"))
    assert run in words(console.get("/ui/jobs/"))
    assert "No agent has GPUs" in words(console.get("/ui/gpus/"))

    lab.agent()
    assert join not in words(console.get("/ui/"))
    assert run in words(console.get("/ui/"))

    lab.job()
    lab.cycle()
    assert run not in words(console.get("/ui/"))
    assert "Nothing needs attention" in words(console.get("/ui/"))


def test_utilisation_and_the_queue(console, lab):
    lab.agent(resources="cpus:8;mem:32GiB;gpus:2")
    lab.job(count=5, resources="cpus:2;mem:2GiB;gpus:0.25")
    lab.cycle()
    page = words(console.get("/ui/"))
    assert "CPUs allocated 100% 8 of 8 Memory allocated 25% 8 of 32 GiB GPUs allocated 50% 1 of 2" in page
    assert "Tasks running 4" in page
    assert "Tasks waiting 1" in page


def test_cycles_that_have_stopped_come_first(console, lab):
    lab.agent()
    lab.job()
    assert headlines(console)[0] == "No allocation cycle has run yet"
    lab.cycle()
    Pool.objects.update(last_cycle_at=timezone.now() - timedelta(hours=2, minutes=5))
    assert headlines(console) == ["No allocation cycle has run for 2h 5m"]
    assert "Last cycle 2h 5m ago" in words(console.get("/ui/"))


def test_an_unreachable_agent_is_named_unless_it_is_off_for_maintenance(console, lab):
    lab.agent("lost")
    drain([lab.agent("off")], by=lab.admin)
    lab.cycle()
    Agent.objects.update(reachable=False)
    assert headlines(console)[0] == "1 agent is unreachable"
    assert "Nothing runs on lost until it returns." in words(console.get("/ui/"))


@pytest.mark.parametrize(
    ("resources", "is_owed"),
    [("gpus:1", True), ("cpus:1", False), ("gpus:3", False)],
    ids=["for what is guaranteed", "for something else", "for more than is guaranteed"],
)
def test_a_role_that_waits_under_its_guarantee(console, lab, resources, is_owed):
    lab.agent(resources="cpus:8;gpus:4")
    lab.role("eng", guarantee="gpus:2")
    lab.role("eng/ml")
    lab.job(role="eng/ml", resources=resources, constraints=["rack == nowhere"])
    lab.cycle()
    assert ("eng waits while under its guarantee" in headlines(console)) == is_owed
    assert ("It holds 0 of a guaranteed 2 GPUs, with 1 task waiting." in words(console.get("/ui/"))) == is_owed


def test_the_longest_waits_come_with_their_reasons_each_once(console, lab, api):
    lab.agent(resources="cpus:2")
    lab.job(name="partly-running", count=3)
    jobs = [lab.job(name=f"big-{number}", resources={"cpus": cpus}) for number, cpus in enumerate([9, 9, 8, 7, 6])]
    lab.cycle()
    assert [headline.split()[0] for headline in headlines(console)] == ["big-0", "big-2", "big-3"]
    assert api.get(f"/api/jobs/{jobs[0].pk}/").json()["reasons"][0]["message"] in words(console.get("/ui/"))


def test_only_windows_within_a_day_need_attention(console, lab):
    lab.agent()
    lab.job()
    lab.cycle()
    create_window({"agents": ["node-1"], "start": in_hours(30), "end": in_hours(31)}, by=lab.admin)
    assert headlines(console) == []
    create_window({"agents": ["node-1"], "start": in_hours(2.51), "end": in_hours(3), "reason": "BIOS"}, by=lab.admin)
    assert headlines(console) == ["Maintenance on node-1 opens in 2h 30m"]
    assert "BIOS. 1 task runs there now." in words(console.get("/ui/"))


def test_guarantees_that_cannot_be_met(console, lab):
    lab.agent()
    lab.role("eng", guarantee="cpus:6")
    lab.role("sales", guarantee="cpus:6")
    lab.cycle()
    assert headlines(console) == ["A quota cannot be met"]
