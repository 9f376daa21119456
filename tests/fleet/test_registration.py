import socket

import pytest

from allocation.errors import BadInput
from cluster.cycles.models import DEFAULT_POOL
from cluster.cycles.runner import Runner
from cluster.fleet.models import Agent
from cluster.fleet.registration import NameInUse
from cluster.fleet.services.maintenance import drain
from cluster.fleet.states import state_of
from cluster.tenancy.credentials import digest_of
from cluster.workloads.services import submit_job
from tests.support.attempts import register

pytestmark = pytest.mark.django_db


def test_the_same_identity_is_the_same_agent_with_a_new_credential():
    first = register("node-1", "cpus:4")

    second = register("node-1", "cpus:8", identity=first.agent.identity)

    agent = Agent.objects.get()
    assert (agent.pk, agent.resources) == (first.agent.pk, {"cpus": 8})
    assert agent.credential_digest == digest_of(second.credential) != digest_of(first.credential)


def test_a_drain_outlasts_a_restart_and_a_new_name(admin):
    agent = register("old").agent
    drain([agent], by=admin)

    assert register("host", identity=agent.identity, keep_name=True).agent.name == "old"
    renamed = register("new", identity=agent.identity).agent

    assert (renamed.name, state_of(renamed)) == ("new", "down")


def test_a_name_passes_to_a_new_machine_only_once_its_holder_is_unreachable():
    holder = register("node-1").agent
    with pytest.raises(NameInUse):
        register("node-1")
    Agent.objects.update(reachable=False)

    heir = register("node-1").agent

    assert (heir.pk, heir.reachable) == (holder.pk, True)
    assert heir.identity != holder.identity


def test_an_agent_cannot_be_renamed_to_anothers_name():
    register("node-1")
    other = register("node-2").agent

    with pytest.raises(BadInput, match="cannot be changed to 'node-1'"):
        register("node-1", identity=other.identity)


def test_the_books_follow_an_agent_that_registers_again_and_no_name_is_looked_up(admin, monkeypatch):
    runner, agent = Runner(DEFAULT_POOL), register("node-1.example", "cpus:2", version="1").agent
    job = submit_job({"command": "true", "count": 5}, by=admin)
    for lookup in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo", "getfqdn"):
        monkeypatch.setattr(socket, lookup, lambda *asked, **_: pytest.fail(f"looked up {asked}"))

    def running_with(resources):
        register(agent.name, resources, identity=agent.identity, version="2")
        runner.cycle()
        return job.tasks.filter(state="running", stop_cause="").count()

    assert [running_with(f"cpus:{cpus}") for cpus in (2, 4, 1, 4, 5)] == [2, 4, 4, 4, 5]
    assert Agent.objects.get().version == "2"
