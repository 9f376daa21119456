"""Questions wait for each other and for cycles, and their answers are reused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from allocation.foresight.trial import OutOfTime
from cluster.cycles.ledger import Position
from cluster.cycles.precedence import cycle_under_way
from cluster.foresight import desk
from cluster.foresight.desk import Allowance, Busy, answer
from cluster.foresight.why import why_waiting
from cluster.workloads.models import Job
from tests.rest.stage import add_agent, made, reply, submit
from tests.support.servers import wait_for


@pytest.fixture
def history(monkeypatch):
    positions = [Position(object(), 1)]
    monkeypatch.setattr(desk, "position", lambda: positions[-1])
    return positions


def test_an_answer_is_reused_while_the_revision_stands(history):
    answers = iter(range(9))
    assert [answer(question, lambda _: next(answers)) for question in "aab"] == [0, 0, 1]
    history.append(history[-1]._replace(revision=2))
    assert answer("a", lambda _: next(answers)) == 2


def test_one_is_worked_on_at_a_time_and_too_many_are_turned_away(history):
    begun, may_end = [], threading.Event()
    with ThreadPoolExecutor(desk.MOST_IN_LINE + 1) as threads:
        asked = [
            threads.submit(answer, "same", lambda now: begun.append(now) or may_end.wait(30))
            for _ in range(desk.MOST_IN_LINE + 1)
        ]
        refused = wait_for(lambda: [it for it in asked if it.done()])
        may_end.set()
    assert [type(it.exception()) for it in refused] == [Busy]
    assert (len(begun), sum(it.exception() is None for it in asked)) == (1, desk.MOST_IN_LINE)


def test_work_pauses_during_a_cycle_and_ends_when_its_time_is_spent():
    with ThreadPoolExecutor(1) as threads:
        with cycle_under_way():
            paused = threads.submit(lambda: Allowance(60).pause())
            with pytest.raises(TimeoutError):
                paused.result(0.1)
        paused.result(30)
    with pytest.raises(OutOfTime):
        Allowance(1e-12).pause()


@pytest.mark.django_db(transaction=True)
def test_the_kept_copy_follows_the_cluster(api):
    made(api, "roles", name="eng", limit="cpus:0")
    add_agent("node-1", "cpus:2")
    job = Job.objects.get(pk=submit(api, role="eng", count=9))
    assert why_waiting(job).remedies[0].tasks == 2
    add_agent("node-2", "cpus:3")
    assert why_waiting(job).remedies[0].tasks == 5
    reply(api.patch("/api/roles/eng/", {"limit": {}}))
    assert why_waiting(job).estimate.message == "It should start with the next cycle."
