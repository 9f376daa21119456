import pytest

from allocation.resources import parse_resources
from allocation.specs import AgentSpec
from cluster.fleet.models import Agent
from cluster.fleet.registration import register_agent
from cluster.workloads.services import submit_job
from tests.console.pages import markup, words
from tests.rest.stage import add_agent, reply
from tests.support.attempts import run_pool_cycle

ROUTE = "/api/agents/node-1/"


@pytest.fixture
def agent(db):
    return add_agent("node-1", "cpus:4", rack="r7", zone="east")


def patch(api, attributes, status=200):
    return reply(api.patch(ROUTE, {"attributes": attributes}, format="json"), status)


def test_they_stand_over_the_agents_own_through_a_restart_until_they_are_taken_back(api, agent):
    assert patch(api, "rack:r8;tier:2")["attributes"] == {"rack": "r8", "zone": "east", "tier": 2}

    register_agent(AgentSpec("node-1", parse_resources("cpus:4"), {"rack": "r9"}), identity=agent.identity)
    assert reply(api.get(ROUTE))["attributes"] == {"rack": "r8", "tier": 2}

    shown = patch(api, {"rack": None, "unknown": None})
    assert (shown["attributes"], shown["operator_attributes"]) == ({"rack": "r9", "tier": 2}, {"tier": 2})


def test_a_job_that_waited_for_one_starts(api, admin, agent):
    job = submit_job({"command": "true", "constraints": ["rack == r8"]}, by=admin)
    run_pool_cycle()
    assert job.tasks.get().state == "waiting"

    patch(api, {"rack": "r8"})
    run_pool_cycle()

    assert job.tasks.get().state == "running"


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"rack": None}, "is the agent's own"),
        ({"agent": "other"}, "always the agent's name"),
        ({"a b": 1}, "not an attribute name"),
        ({"tier": [1]}, "must be text or a number"),
        ("rack", "a name, a colon and a value"),
        (7, "must be a map"),
    ],
)
def test_a_bad_one_changes_nothing(api, agent, written, said):
    assert said in str(patch(api, written, 400)).replace("\\'", "'")
    assert Agent.objects.get().attributes == {"rack": "r7", "zone": "east"}


def test_the_console_edits_them_as_lines(client, admin, api, agent):
    client.force_login(admin)
    patch(api, {"tier": 2, "rack": "r8"})
    page = "/ui/agents/node-1/attributes/"
    assert "tier:2" in markup(client.get(page))
    assert "a name, a colon and a value" in markup(client.post(page, {"attributes": "rack"}), 400)

    saved = client.post(page, {"attributes": "tier: 3\r\n\r\ncooling:water\r\n"}, follow=True)

    assert Agent.objects.get().attributes == {"rack": "r7", "zone": "east", "tier": 3, "cooling": "water"}
    assert "tier 3 set by an operator" in words(saved)
