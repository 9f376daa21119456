import re

import pytest

from cluster.console import bulk
from cluster.fleet.models import Agent
from cluster.fleet.states import with_state
from cluster.tenancy.models import AuditEntry
from cluster.workloads.models import Job
from tests.console.pages import markup, words


def confirm(client, url, **typed):
    """Sends back the form that the address shows."""
    ids = re.search(r'name="ids" value="([^"]*)"', markup(client.get(url)))[1]
    return client.post(url, {"ids": ids, **typed}, follow=True)


def cancelled():
    return sorted(Job.objects.exclude(cancelled_at=None).values_list("name", flat=True))


def states():
    return dict(with_state(Agent.objects.all()).values_list("name", "state"))


@pytest.fixture
def jobs(lab, member):
    lab.agent(resources="cpus:3")
    made = [lab.job(name="a1", by=member, role="eng", count=2), lab.job(name="a2", count=3), lab.job(name="b1")]
    lab.cycle()
    return made


def test_ticked_jobs_are_cancelled_after_the_damage_is_shown(console, jobs):
    url = f"/ui/jobs/cancel/?id={jobs[0].pk}&id={jobs[1].pk}&ordering=name"
    question = words(console.get(url))
    assert "Cancel 2 jobs? They belong to 2 owners." in question
    assert re.search("3 running tasks will get SIGTERM.* 2 waiting tasks will never start", question)
    assert cancelled() == []
    done = confirm(console, url)
    assert (done.redirect_chain[0][0], "Cancelled 2 jobs." in words(done)) == ("/ui/jobs/?ordering=name", True)
    assert cancelled() == ["a1", "a2"]
    assert "There is nothing to change" in words(console.get(url))


def test_all_matches_means_those_that_were_shown(console, lab, jobs):
    url = "/ui/jobs/cancel/?all=1&search=a"
    ids = re.search(r'name="ids" value="([^"]*)"', markup(console.get(url)))[1]
    lab.job(name="a-latecomer")
    console.post(url, {"ids": ids})
    assert cancelled() == ["a1", "a2"]


def test_a_member_changes_only_their_own(signed_in, member, viewer, jobs):
    client, everything = signed_in(member), {"ids": " ".join(str(job.pk) for job in jobs)}
    assert "2 other jobs that you picked are left alone" in words(client.get("/ui/jobs/cancel/?all=1"))
    client.post("/ui/jobs/priority/", everything | {"priority": "5"})
    client.post("/ui/jobs/cancel/", everything)
    assert cancelled() == [job.name for job in Job.objects.filter(priority=5)] == ["a1"]
    assert client.post(f"/ui/jobs/{jobs[1].pk}/priority/", {"priority": "5"}).status_code == 403
    assert 'name="id"' not in markup(signed_in(viewer).get("/ui/jobs/"))


def test_a_bad_choice_changes_nothing(console, jobs, monkeypatch):
    assert "Tick some jobs" in words(console.get("/ui/jobs/cancel/"))
    assert "Cancelled 0 jobs" in words(console.post("/ui/jobs/cancel/?all=1", follow=True))
    assert "a filter cannot be read" in words(console.get("/ui/jobs/cancel/?all=1&state=wating"), 400).lower()
    assert console.post("/ui/jobs/cancel/", {"ids": f"{jobs[0].pk} x"}).status_code == 400
    monkeypatch.setattr(bulk, "MOST_PICKED", 2)
    assert "narrow the filters" in words(console.get("/ui/jobs/cancel/?all=1"), 400)
    assert cancelled() == []


def test_a_new_priority_reorders_the_line_and_is_audited(console, lab):
    lab.agent(resources="cpus:1")
    first, second = lab.job(name="first"), lab.job(name="second")
    url = f"/ui/jobs/{second.pk}/priority/"
    assert 'value="7"' in markup(console.get(url, {"priority": 7}))
    refused = markup(console.post(url, {"priority": "1e99"}), 400)
    assert 'value="1e99"' in refused
    assert 'aria-invalid="true"' in refused

    for _ in range(2):
        console.post(url, {"priority": "7"})
    lab.cycle()
    assert (first.tasks.get().state, second.tasks.get().state) == ("waiting", "running")
    entry = AuditEntry.objects.get(action="job.priority")
    assert (entry.subject, entry.before, entry.after) == (f"job {second.pk}", {"priority": 0}, {"priority": 7})

    assert "Changed the priority of 2 jobs." in words(confirm(console, "/ui/jobs/priority/?all=1", priority="-1"))
    assert [entry.before["priority"] for entry in AuditEntry.objects.filter(after__priority=-1)] == [7, 0]
    assert "priority" not in Job.objects.first().request


def test_agents_that_match_are_drained_and_resumed_together(signed_in, operator, member, lab):
    for name, rack in [("n1", "r1"), ("n2", "r1"), ("n3", "r2")]:
        lab.agent(name, "cpus:1", f"rack:{rack}")
    lab.job(name="etl", constraints="agent == n1")
    lab.cycle()
    client, query = signed_in(operator), "?all=1&constraint=rack+%3D%3D+r1"
    assert "Drain 2 agents? n1, n2 " in words(client.get(f"/ui/fleet/drain/{query}"))
    assert "1 would be evicted" in words(client.get(f"/ui/fleet/drain/{query}&preview=1"))
    assert set(states().values()) == {"active"}
    assert client.get(f"/ui/fleet/schedule/{query}").url.endswith("?agents=n1%2Cn2")

    assert "2 agents are being drained." in words(confirm(client, f"/ui/fleet/drain/{query}", reason="rack move"))
    assert states() == {"n1": "draining", "n2": "down", "n3": "active"}
    assert "Resume 2 agents? n1, n2 " in words(client.get("/ui/fleet/resume/?all=1"))
    confirm(client, "/ui/fleet/resume/?all=1")
    assert set(states().values()) == {"active"}
    assert {signed_in(member).get(f"/ui/fleet/{deed}/").status_code for deed in ("drain", "resume", "schedule")} == {
        403
    }
