"""What the server makes of an agent's GPUs, on rows."""

import re

import pytest

from cluster.agent.protocol import AttemptId, End, GpuFacts, GpuNews, GpuProcess, News, Report
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.cycles.runner import Runner
from cluster.fleet.gpus import gpus_of
from cluster.gateway.reports import record_report
from cluster.planning.snapshot import snapshot
from cluster.tenancy.models import AuditEntry
from cluster.workloads.services import submit_job
from tests.console.pages import words
from tests.support.attempts import register

pytestmark = pytest.mark.django_db


def with_gpus(uuids, **options):
    gpus = [GpuFacts("Tesla T4", "T4", uuid, 15360) for uuid in uuids]
    return register("node-1", f"cpus:8;gpus:{len(gpus)}", gpus=gpus, **options).agent


def tell(agent, *news, faults=None, processes=()):
    record_report(agent.credential_digest, Report(news, gpus=GpuNews(faults or {}, processes)))
    agent.refresh_from_db()


def by_device(job):
    return {task.gpus[0]: task for task in job.tasks.filter(state="running")}


@pytest.fixture
def runner():
    return Runner(DEFAULT_POOL)


@pytest.fixture
def agent():
    return with_gpus("abc")


@pytest.fixture
def job(admin, agent, runner):
    job = submit_job({"command": "true", "count": 3, "resources": {"cpus": 1, "gpus": 1}}, by=admin)
    runner.cycle()
    return job


def test_a_failed_device_is_emptied_and_given_to_nobody_until_it_is_well(agent, job, runner):
    tell(agent, faults={1: "Xid 79"})
    runner.cycle()
    tasks = by_device(job)
    assert [tasks[number].stop_cause for number in range(3)] == ["", "shrunk", ""]

    tell(agent, News(AttemptId(tasks[1].pk, 1), end=End(143, stopped=True)), faults={1: "Xid 79"})
    runner.cycle()
    assert sorted(by_device(job)) == [0, 2]
    scenario = snapshot()
    assert scenario["agents"][0]["resources"]["gpus"] == 2
    assert sorted(run["gpus"] for run in scenario["jobs"][0]["running"]) == [[0], [1]]

    tell(agent)
    runner.cycle()
    assert sorted(by_device(job)) == [0, 1, 2]
    assert AuditEntry.objects.filter(action__in=["agent.withdraw_gpu", "agent.restore_gpu"]).count() == 2


def test_only_a_failure_on_the_failed_device_is_forgiven(agent, job):
    tasks = by_device(job)
    ends = [News(AttemptId(tasks[number].pk, 1), end=End(code)) for number, code in enumerate([1, 1, 0])]

    tell(agent, *ends, faults={1: "Xid 79", 2: "Xid 79"})

    states = [job.tasks.get(pk=tasks[number].pk).state for number in range(3)]
    assert states == ["failed", "waiting", "succeeded"]
    assert tasks[1].attempts.get().message == "Lost because GPU 1 of its agent failed: Xid 79."


@pytest.mark.parametrize(("now", "kept"), [("ab", "ab"), ("bc", "bc"), ("cba", "abc"), ("axc", "ac"), ("", "")])
def test_tasks_stay_on_the_devices_that_an_agent_comes_back_with(agent, job, runner, api, now, kept):
    held = {task.pk: "abc"[number] for number, task in by_device(job).items()}

    with_gpus(now, identity=agent.identity)
    runner.cycle()

    staying = {held[task.pk]: now[task.gpus[0]] for task in job.tasks.filter(stop_cause="")}
    assert staying == {uuid: uuid for uuid in kept}
    for route in ("/api/agents/", "/metrics", "/metrics/snapshot", "/slaves"):
        reply = api.get(route)
        assert reply.status_code == 200
        assert not re.search(r"[ :]-[0-9]", reply.getvalue().decode())


def test_a_process_that_cannot_be_seen_is_a_stray_only_on_a_device_that_nobody_holds(agent, job):
    task = by_device(job)[2]
    tell(agent, News(AttemptId(task.pk, 1), end=End(0)))

    tell(agent, processes=(GpuProcess(0, 70), GpuProcess(2, 71), GpuProcess(9, 72, account="ann")))

    assert [[stray.pid for stray in gpu.strays] for gpu in gpus_of(agent)] == [[], [], [71]]


def test_news_that_is_repeated_changes_nothing(agent):
    tell(agent, faults={0: "Xid 79"}, processes=(GpuProcess(1, 70, account="ann"),))
    revision = Pool.objects.get().revision

    tell(agent, faults={0: "Xid 79"}, processes=(GpuProcess(1, 70, account="ann"),))
    assert Pool.objects.get().revision == revision

    tell(agent, faults={0: "Xid 79"}, processes=(GpuProcess(1, 71, account="ann"),))
    assert AuditEntry.objects.filter(action="agent.stray_process").count() == 1


def test_the_console_names_failed_devices_and_strays(agent, client, admin):
    client.force_login(admin)
    tell(agent, faults={0: "Xid 79"}, processes=(GpuProcess(1, 70, account="ann"),))

    page = words(client.get("/ui/agents/node-1/"))
    assert "0 T4 15 GiB a Failed Xid 79" in page
    assert "Process 70 of ann, which is no task's, runs on GPU 1" in page
    overview = words(client.get("/ui/"))
    assert "1 GPU has failed" in overview
    assert "1 process runs on a GPU that it was not given" in overview
    assert "Free 2 2 whole devices" in words(client.get("/ui/gpus/"))


def test_an_agent_whose_every_device_has_failed_is_still_shown(agent, job, runner, client, admin):
    client.force_login(admin)
    tell(agent, faults=dict.fromkeys(range(3), "Xid 79"))
    runner.cycle()

    assert "Free 0 0 whole devices" in words(client.get("/ui/gpus/"))
    assert "3 GPUs failed" in words(client.get("/ui/agents/"))
    assert "GPUs 0, 1, 2 have failed" in words(client.get("/ui/agents/node-1/"))
    assert "gpus" not in snapshot()["agents"][0]["resources"]
