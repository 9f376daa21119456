"""What the server tells an agent of frameworks' work, and makes of its news, on rows. The test plays the agent."""

import pytest
from django.utils import timezone

from cluster.agent.protocol import AttemptId, End, Holding, Limits, Message, News, Report, Update
from cluster.cycles.changes import change
from cluster.frameworks.executors.calls import MOST_WAITING_MESSAGES
from cluster.frameworks.launching import drop_unstarted
from cluster.frameworks.models import Executor, ExecutorMessage
from cluster.frameworks.statuses import new_uuid
from cluster.gateway.orders import NO_ORDERS, outlook_for
from cluster.gateway.reports import record_report
from tests.executors.steps import errand, executor, group
from tests.mesos.scheduler.stage import Inside, end, task_row
from tests.support.attempts import register, start
from tests.support.schedulers import resources, task, value

DEFAULT = {"type": "DEFAULT", "executor_id": value("pod")}


@pytest.fixture
def agent(db):
    return register("node", "cpus:16;mem:4096").agent


@pytest.fixture
def scheduler(member):
    return Inside(member, "PARTITION_AWARE", role="eng")


def id_of(name):
    row = task_row(name)
    return AttemptId(row.pk, row.attempt)


def orders_for(agent, *held, heard=0):
    return outlook_for(agent.credential_digest, [Holding(id_of(name), heard=heard) for name in held]).orders


def launch(scheduler, agent, *ids, info=None, **offer):
    offer = scheduler.offer(agent, **offer)
    scheduler.launch(offer, *(errand(id, offer, "stay", info or executor()) for id in ids))


def said(scheduler):
    """The states recorded for each task, whether or not the stream has come to them."""
    return [(update.task.mesos_id, update.status["state"]) for update in scheduler.row.updates.all()]


def test_an_executor_is_started_once_and_its_tasks_are_only_handed_over(scheduler, agent):
    launch(scheduler, agent, "a", "b")

    first = orders_for(agent)
    launch(scheduler, agent, "c")
    later = orders_for(agent, "worker", "a", "b")

    assert [work.launch.executor_id for work in first.start] == ["worker"]
    assert [[one.attempt for one in handover.tasks] for handover in first.hand_over] == [[id_of("a")], [id_of("b")]]
    assert (later.start, [handover.tasks[0].attempt for handover in later.hand_over]) == ((), [id_of("c")])
    assert orders_for(agent, "worker", "a", "b", "c") == NO_ORDERS


def test_the_same_executor_may_be_written_another_way(scheduler, agent):
    launch(scheduler, agent, "a", info=executor(cpus=1, mem=32))
    again = executor(mem=32, cpus="1.0") | {"framework_id": value(scheduler.id), "type": "CUSTOM", "name": None}

    launch(scheduler, agent, "b", info=again)

    assert (scheduler.verdicts(), Executor.objects.get().tasks.count()) == ([], 2)


def test_one_that_is_being_shut_down_takes_no_more(scheduler, agent):
    launch(scheduler, agent, "a")
    scheduler.call("SHUTDOWN", {"executor_id": value("worker"), "agent_id": scheduler.offer(agent)["agent_id"]})

    launch(scheduler, agent, "b")

    assert scheduler.verdicts() == [("b", "TASK_DROPPED", "REASON_EXECUTOR_TERMINATED")]
    assert orders_for(agent, "worker").hand_over == ()


@pytest.mark.parametrize("info", [executor(), DEFAULT], ids=["custom", "default"])
def test_a_group_in_lent_room_reaches_the_agent_whole(scheduler, agent, info):
    offer = scheduler.offer(agent, row={"lent": True})
    scheduler.accept(offer, group(info, task("a", offer), task("b", offer)))

    start(task_row("a").job, agent)
    assert orders_for(agent) == NO_ORDERS
    start(task_row("b").job, agent)

    orders = orders_for(agent)
    sent = [one.attempt for handover in orders.hand_over for one in handover.tasks]
    assert (sent or [work.starts[0].attempt for work in orders.start]) == [id_of("a"), id_of("b")]


def test_a_group_that_loses_a_task_before_it_starts_is_stopped_with_its_executor(scheduler, agent):
    offer = scheduler.offer(agent, row={"lent": True})
    scheduler.accept(offer, group(executor(), task("a", offer), task("b", offer)))
    start(task_row("a").job, agent)

    with change() as revision:
        drop_unstarted([task_row("b").job_id], revision, timezone.now())

    orders = orders_for(agent)
    assert ([stop.attempt for stop in orders.stop], orders.hand_over) == ([id_of("a")], ())
    end("a", stopped=True)
    assert [stop.attempt for stop in orders_for(agent).stop] == [id_of("worker")]


def test_a_report_that_is_repeated_tells_the_framework_nothing_twice(scheduler, agent):
    launch(scheduler, agent, "a")
    offer = scheduler.offer(agent)
    scheduler.launch(offer, task("plain", offer))
    running = tuple(Update(n, {"state": "TASK_RUNNING", "uuid": new_uuid()}) for n in (1, 2))
    steps = Update(1, {"state": "TASK_STARTING"}), Update(2, {"state": "TASK_RUNNING"})
    news = News(id_of("a"), updates=running), News(id_of("plain"), updates=steps)

    for _ in range(2):
        record_report(agent.credential_digest, Report(news, (Message(id_of("worker"), 5, b"hi"),)))

    assert sorted(said(scheduler)) == [("a", "TASK_RUNNING")] * 2 + [
        ("plain", "TASK_RUNNING"),
        ("plain", "TASK_STARTING"),
    ]
    assert [event["message"]["data"] for event in scheduler.read() if event["type"] == "MESSAGE"] == ["aGk="]


def test_an_agent_speaks_only_for_its_own_executors(scheduler, agent):
    launch(scheduler, agent, "a")
    news = News(id_of("a"), end=End(0), updates=(Update(1, {"state": "TASK_FINISHED", "uuid": new_uuid()}),))

    record_report(register("other").agent.credential_digest, Report((news,), (Message(id_of("worker"), 1, b""),)))

    assert scheduler.read() == []


def test_tasks_that_the_agent_never_had_fail_with_their_executor(scheduler, agent):
    launch(scheduler, agent, "a")

    end("worker", exit_code=139)

    events = {event["type"]: event[event["type"].lower()] for event in scheduler.read()}
    assert (events["FAILURE"]["status"], events["UPDATE"]["status"]["reason"]) == (11, "REASON_EXECUTOR_TERMINATED")
    assert task_row("a").state == "failed"


def test_messages_wait_for_their_executor_up_to_a_limit_and_go_once_heard(scheduler, agent):
    launch(scheduler, agent, "a")
    message = {"agent_id": scheduler.offer(agent)["agent_id"], "executor_id": value("worker"), "data": "aGk="}
    scheduler.call("MESSAGE", message)
    scheduler.call("MESSAGE", message | {"executor_id": value("unknown")})

    assert orders_for(agent).messages == ()
    assert orders_for(agent, "worker", "a").messages == (Message(id_of("worker"), 1, b"hi"),)
    assert orders_for(agent, "worker", "a", heard=1) == NO_ORDERS
    assert not ExecutorMessage.objects.exists()

    waiting = Executor.objects.get()
    ExecutorMessage.objects.bulk_create(
        ExecutorMessage(executor=waiting, number=number, data=b"") for number in range(MOST_WAITING_MESSAGES)
    )
    scheduler.call("MESSAGE", message)
    assert ExecutorMessage.objects.count() == MOST_WAITING_MESSAGES


def test_an_executor_may_use_what_its_tasks_hold(scheduler, agent):
    def launch_with(id, **amounts):
        offer = scheduler.offer(agent)
        info = errand(id, offer, "stay", executor(cpus=1, mem=32)) | {"resources": resources(**amounts)}
        scheduler.launch(offer, info)

    launch_with("a", cpus=2, mem=100)
    first = orders_for(agent)
    launch_with("b", cpus=1)

    assert first.start[0].limits == first.hand_over[0].limits == Limits(3000, 132 * 1024**2)
    assert orders_for(agent, "worker", "a").hand_over[0].limits == Limits(4000, 0)
