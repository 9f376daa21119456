from cluster.fleet.models import Agent, MaintenanceWindow
from cluster.fleet.states import with_state
from cluster.workloads.models import Job
from cluster.workloads.services import submit_job
from tests.support.attempts import run_pool_cycle

AGENTS = "/admin/fleet/agent/"
JOBS = "/admin/workloads/job/"


def states():
    return dict(with_state(Agent.objects.all()).values_list("name", "state"))


def test_a_drain_first_names_the_jobs_that_it_would_stop(office, agents, admin):
    submit_job({"name": "survey", "command": "true", "resources": "licences:1", "count": 2}, by=admin)
    run_pool_cycle()
    asked = office.act(AGENTS, "drain", [agents["cpu-1"]], confirmed=False)
    assert [(effect.name, effect.tasks) for effect in asked.context["review"].outlook.evictions] == [("survey", 2)]
    assert not MaintenanceWindow.objects.exists()


def test_agents_are_drained_and_resumed(office, agents):
    office.act(AGENTS, "drain", [agents["gpu-1"], agents["gpu-2"]], reason="fans")
    assert states() == {"cpu-1": "active", "gpu-1": "down", "gpu-2": "down"}
    assert MaintenanceWindow.objects.get().reason == "fans"
    assert "cpu-1" not in office.text(f"{AGENTS}?state=down")
    office.act(AGENTS, "resume", [agents["gpu-2"]])
    assert states() == {"cpu-1": "active", "gpu-1": "down", "gpu-2": "active"}


def test_an_action_on_all_matches_keeps_to_the_search(office, agents):
    asked = office.act(f"{AGENTS}?q=gpu", "drain", [agents["gpu-1"]], select_across="1", confirmed=False)
    assert "Drain 2 agents?" in asked.text
    office.confirm(asked, f"{AGENTS}?q=gpu")
    assert states() == {"cpu-1": "active", "gpu-1": "down", "gpu-2": "down"}


def test_only_an_agent_that_is_down_is_removed(office, agents):
    assert "still at work" in office.act(AGENTS, "remove", [agents["cpu-1"]]).text
    office.act(AGENTS, "drain", [agents["cpu-1"]])
    office.act(AGENTS, "remove", [agents["cpu-1"]])
    assert set(states()) == {"gpu-1", "gpu-2"}


def test_a_waiting_job_says_why_and_is_cancelled(office, agents, admin):
    job, other = (submit_job({"command": "true", "resources": "gpus:64"}, by=admin) for _ in range(2))
    assert "64 GPUs" in office.client.get(f"{JOBS}{job.pk}/change/").context["facts"]["Why it waits"]
    assert "Cancelled 1 job" in office.act(JOBS, "cancel", [job]).text
    assert dict(Job.objects.values_list("id", "state")) == {job.pk: "cancelled", other.pk: "waiting"}
    assert "nothing left to cancel" in office.act(JOBS, "cancel", [job], confirmed=False).text


def test_a_rows_page_offers_only_what_can_be_done_to_it(office, agents):
    def offered():
        return list(office.client.get(f"{AGENTS}{agents['cpu-1'].pk}/change/").context["row_actions"])

    assert offered() == ["drain"]
    office.act(AGENTS, "drain", [agents["cpu-1"]])
    assert offered() == ["resume", "remove"]
