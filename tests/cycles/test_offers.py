"""Offers between the books and the database, with changes that come while a plan is being made."""

from datetime import timedelta

import pytest
from django.utils import timezone

from allocation.offers.standing import seat_standings
from cluster.cycles.changes import change
from cluster.cycles.models import DEFAULT_POOL
from cluster.cycles.runner import Runner
from cluster.fleet.services import create_reservation, create_window, delete_window
from cluster.frameworks import offers
from cluster.frameworks.models import Filter, InverseOffer, Offer
from cluster.tenancy.models import Role
from cluster.tenancy.services import create_role, update_role
from cluster.workloads.models import Task
from tests.cycles.rows import add_agent, agents_running, assert_equal_to_fresh_books, caught_up, submit, update_agent
from tests.cycles.test_commit import Planned
from tests.mesos.scheduler.stage import Inside, end, task_row
from tests.support.schedulers import task


@pytest.fixture
def agent(db):
    return add_agent("n1", "cpus:4;mem:4096;ports:[80-89]")


@pytest.fixture
def web(admin, agent):
    create_role({"name": "web"}, by=admin)
    return Inside(admin, role="web")


@pytest.fixture
def runner():
    return Runner(DEFAULT_POOL)


def later(seconds):
    return timezone.now() + timedelta(seconds=seconds)


def heard(framework, kind):
    return [event[kind.lower()] for event in framework.read() if event["type"] == kind]


def offered(framework):
    return [offer for event in heard(framework, "OFFERS") for offer in event["offers"]]


def standings(ledger):
    return seat_standings(caught_up(ledger).books, timezone.now().timestamp())


def decline_all(framework, seconds=5):
    with change() as revision:
        offers.decline(framework.row, Offer.objects.values_list("number", flat=True), seconds, revision, timezone.now())


def test_an_offer_is_written_once_and_another_leader_finds_it(web, runner):
    (offer,) = runner.cycle().offers

    assert Offer.objects.get().parcel == offer.parcel.to_json()
    assert Runner(DEFAULT_POOL).cycle().is_empty
    assert runner.cycle().is_empty


def test_a_readers_books_follow_offers_filters_and_tasks(web, runner):
    reader = caught_up()
    runner.cycle()
    assert [(each.offered["cpus"], each.allocations) for each in standings(reader)] == [(4000, 1)]

    (offer,) = offered(web)
    web.launch(offer, task("t", offer, cpus=1, mem=64), seconds=60)
    assert runner.cycle().is_empty
    (standing,) = standings(reader)
    assert (standing.allocated["cpus"], standing.offered, standing.filters) == (1000, {}, 1)
    assert standings(reader) == standings(None)

    end("t", exit_code=0)
    assert len(runner.cycle().offers) == 1
    assert standings(reader) == standings(None)
    assert_equal_to_fresh_books(reader)


def test_numbers_are_not_used_again_after_a_restart(web):
    Runner(DEFAULT_POOL).cycle()
    decline_all(web)

    assert [offer.number for offer in Runner(DEFAULT_POOL).cycle(later(6)).offers] == [2]
    assert not Filter.objects.exists()


def test_a_filter_holds_until_it_lapses_or_the_framework_revives(web, runner):
    runner.cycle()
    decline_all(web, 60)
    assert runner.cycle().wake_at == Filter.objects.get().until.timestamp()
    assert Runner(DEFAULT_POOL).cycle(later(59)).is_empty

    web.call("REVIVE")
    assert len(runner.cycle().offers) == 1


def test_an_offer_that_times_out_is_rescinded_and_filtered(web, runner):
    runner.cycle()
    (offer,) = offered(web)
    plan = runner.cycle(later(31))

    assert heard(web, "RESCIND") == [{"offer_id": offer["id"]}]
    assert (plan.offers, Filter.objects.count()) == ([], 1)


def test_a_job_does_not_start_in_an_offer_that_was_accepted_meanwhile(admin, web, runner):
    runner.cycle()
    (offer,) = offered(web)
    job = submit(admin, count=2, resources={"cpus": 2})
    planned = Planned()
    assert planned.plan.rescinds
    assert planned.plan.starts

    web.launch(offer, task("t", offer, cpus=4, mem=64))
    planned.commit()

    assert (agents_running(job), Offer.objects.count(), task_row("t").state) == ([], 0, "running")


MEANWHILE = {
    "it suppresses": lambda admin, web, agent: web.call("SUPPRESS"),
    "it disconnects": lambda admin, web, agent: web.hang_up(),
    "its agent is lost": lambda admin, web, agent: update_agent(agent, reachable=False),
    "its limit is lowered": lambda admin, web, agent: update_role(
        Role.objects.get(name="web"), {"limit": {"cpus": 1}}, by=admin
    ),
    "its role is given a reservation elsewhere": lambda admin, web, agent: create_reservation(
        {"role": "web", "agent": add_agent("n2", "cpus:1").name, "resources": {"cpus": 1}}, by=admin
    ),
    "the agent is reserved": lambda admin, web, agent: create_reservation(
        {"role": "default", "agent": "n1", "resources": {"cpus": 1}}, by=admin
    ),
}


@pytest.mark.parametrize("happen", MEANWHILE.values(), ids=list(MEANWHILE))
def test_an_offer_that_has_become_wrong_is_not_made(admin, web, agent, happen):
    planned = Planned()
    happen(admin, web, agent)

    assert (len(planned.plan.offers), planned.commit().offers, Offer.objects.count()) == (1, [], 0)
    assert not planned.ledger.books.market.offers


def test_the_offers_of_a_lost_agent_are_rescinded(web, agent, runner):
    runner.cycle()
    web.read()
    update_agent(agent, reachable=False)
    Runner(DEFAULT_POOL).cycle()

    assert (len(heard(web, "RESCIND")), Offer.objects.count()) == (1, 0)


def test_an_inverse_offer_is_sent_once_repeated_after_its_filter_and_withdrawn(admin, web, runner):
    runner.cycle()
    (offer,) = offered(web)
    web.launch(offer, task("t", offer, cpus=4, mem=4096))
    window = create_window({"agents": ["n1"], "start": later(7200).isoformat()}, by=admin)
    runner.cycle()
    ((first,),) = (event["inverse_offers"] for event in heard(web, "INVERSE_OFFERS"))
    assert Runner(DEFAULT_POOL).cycle().is_empty

    web.call("DECLINE_INVERSE_OFFERS", {"inverse_offer_ids": [first["id"]], "filters": {"refuse_seconds": 10}})
    assert runner.cycle().is_empty
    runner.cycle(later(11))
    ((second,),) = (event["inverse_offers"] for event in heard(web, "INVERSE_OFFERS"))
    assert (second["id"] != first["id"], InverseOffer.objects.get().answer) == (True, "DECLINE")

    delete_window(window, by=admin)
    runner.cycle(later(12))
    assert heard(web, "RESCIND_INVERSE_OFFER") == [{"inverse_offer_id": second["id"]}]
    assert not InverseOffer.objects.exists()


@pytest.mark.parametrize("is_still_owed", [True, False])
def test_a_launch_on_lent_room_evicts_or_is_dropped(admin, web, runner, is_still_owed):
    role = Role.objects.get(name="web")
    web.call("SUPPRESS")
    update_role(role, {"guarantee": {"cpus": 2}}, by=admin)
    submit(admin, count=4, resources={"cpus": 1, "mem": 1024})
    runner.cycle()
    web.call("REVIVE")
    assert [offer.lent for offer in runner.cycle(later(61)).offers] == [True]

    (offer,) = offered(web)
    web.launch(offer, task("t", offer, cpus=1, mem=64))
    if not is_still_owed:
        update_role(role, {"guarantee": {}}, by=admin)
    runner.cycle(later(62))

    stopping = Task.objects.filter(stop_cause="guarantee").count()
    assert (stopping, task_row("t").state) == ((1, "waiting") if is_still_owed else (0, "failed"))
    assert task_row("t").job.launch.state == ("TASK_STAGING" if is_still_owed else "TASK_LOST")
    runner.cycle(later(63))
    assert_equal_to_fresh_books(runner._ledger, with_reasons=False)
