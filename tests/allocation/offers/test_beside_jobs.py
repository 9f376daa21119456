"""Frameworks and jobs on one cluster (rules 22 and 23)."""

from dataclasses import replace

import pytest

from allocation.cycle import run_cycle
from allocation.resources import parse_resources
from allocation.specs import AgentSpec, FrameworkSpec, Notice, StopCause
from tests.allocation.offers.lab import Lab, with_frameworks

NODE = "cpus:8;mem:16384;disk:50000;ports:[31000-31099]"
GPU_NODE = "cpus:32;mem:65536;gpus:8"


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("refuse_seconds", [0, 5])
def test_an_idle_cluster_is_halved(agents, refuse_seconds):
    lab = Lab(*[NODE] * agents)
    lab.job("batch", count=1000)
    lab.framework("web", refuse_seconds=refuse_seconds)
    lab.run(1)

    assert (lab.running("batch"), lab.running("web")) == (4 * agents, 4 * agents)


@pytest.mark.parametrize("first", ["job", "framework"])
@pytest.mark.parametrize(("job_runs", "task_runs"), [(10, 10), (7, 30), (30, 7)])
def test_a_latecomer_gets_half_as_tasks_end(first, job_runs, task_runs):
    lab = Lab(NODE, NODE)
    arrivals = [
        lambda: lab.job("batch", count=5000, runs_for=job_runs),
        lambda: lab.framework("web", runs_for=task_runs),
    ]
    for arrive in arrivals if first == "job" else arrivals[::-1]:
        arrive()
        lab.run(41)

    for _ in range(10):
        lab.run(13)
        assert (lab.running("batch"), lab.running("web")) == (8, 8)


def test_scraps_that_a_framework_leaves_unanswered_do_not_cost_it_its_turn():
    lab = Lab(NODE)
    lab.job("batch", count=8)
    lab.run(1)
    lab.framework("web", sits=True)
    lab.run(8)
    assert (lab.on_offer("web"), lab.on_offer("web", "mem")) == (0, 15360)

    lab.job("batch", count=1000)
    lab.books.put_agent(AgentSpec("n2", parse_resources(NODE)))
    lab.run(0)
    assert lab.on_offer("web") == 8


@pytest.mark.parametrize("task", ["cpus:1", "cpus:1;mem:1"])
@pytest.mark.parametrize("waits_at_first", [True, False])
def test_spare_memory_is_offered_again_as_cpus_come_free_one_by_one(task, waits_at_first):
    lab = Lab("cpus:8;mem:1024")
    for seconds in range(10, 18):
        lab.job("batch", task, runs_for=seconds)
    lab.run(1)
    lab.framework("web", sits=True)
    if not waits_at_first:
        lab.run(1)
    lab.job("batch", task, count=100)
    lab.run(18)

    assert (lab.running("batch"), lab.on_offer("web")) == (4, 4)
    assert all(offer.parcel.flat().scalars["mem"] >= 128_000 for offer in lab.open.values())


def test_scraps_are_offered_once_no_job_waits():
    lab = Lab(NODE)
    lab.job("batch", count=8)
    waiting = lab.job("batch")
    lab.run(1)
    lab.framework("web", sits=True)
    assert not lab.cycle().offers

    lab.books.remove_job(waiting)
    lab.cycle()
    assert lab.on_offer("web", "mem") == 15360


def test_weights_count():
    lab = Lab(NODE, NODE)
    lab.role("web", weight=3)
    lab.job("batch", count=100)
    lab.framework("web")
    lab.run(1)

    assert (lab.running("batch"), lab.running("web")) == (4, 12)


def test_a_framework_is_one_more_owner_in_its_role():
    lab = Lab("cpus:12;mem:16384")
    lab.job("eng", count=100, owner="ann")
    lab.job("eng", count=100, owner="bob")
    lab.framework("web", role="eng")
    lab.run(1)

    assert sorted(owner.used & 0xFFFF for owner in lab.books.roles.get("eng").owners.values()) == [4000] * 3


def test_tasks_that_fill_the_cluster_take_turns():
    lab = Lab(NODE)
    lab.job("batch", "cpus:8;mem:128", count=100, runs_for=10)
    lab.framework("web", task="cpus:8;mem:128", runs_for=10)
    lab.run(5)
    turns = []
    for _ in range(6):
        turns.append(lab.running("web"))
        lab.run(10)

    assert turns == [0, 8, 0, 8, 0, 8]


def test_gpus_are_halved_with_the_cpus_that_go_with_them():
    lab = Lab(GPU_NODE)
    lab.job("batch", "cpus:4;mem:1024;gpus:1", count=100)
    lab.framework("web", task="cpus:4;mem:1024;gpus:1")
    lab.run(1)

    assert (lab.running("batch", "gpus"), lab.running("web", "gpus")) == (4, 4)


def test_holding_no_gpus_does_not_let_a_framework_take_a_gpu_hosts_cpus():
    lab = Lab(GPU_NODE)
    lab.framework("web", refuse_seconds=0, wants=16)
    lab.run(0.5)
    lab.schedulers["web"].wants = 100
    lab.job("batch", "cpus:2;mem:1024;gpus:1", count=100)
    lab.books.market.clear_filters("web")
    lab.run(5)

    assert (lab.running("batch", "gpus"), lab.running("web")) == (8, 16)


def test_a_shared_gpu_is_not_offered():
    lab = Lab("cpus:8;mem:8192;gpus:2")
    lab.job("batch", "cpus:1;gpus:0.25")
    lab.run(1)
    web = lab.framework("web", sits=True)
    lab.run(1)

    assert [(offer.parcel.flat().scalars["gpus"], offer.gpus) for offer in web.offered] == [(1000, (1,))]


def test_a_job_that_cannot_start_holds_back_no_offer():
    lab = Lab(NODE)
    lab.job("batch", "cpus:100")
    lab.framework("web", sits=True)
    lab.run(1)

    assert lab.on_offer("web") == 8


def test_an_offer_is_rescinded_for_an_earlier_job_and_the_rest_is_offered_again():
    lab = Lab(NODE)
    lab.framework("web", sits=True)
    lab.run(1)
    lab.job("batch", count=2)
    plan = lab.cycle()

    assert ([rescind.number for rescind in plan.rescinds], lab.running("batch"), lab.on_offer("web")) == ([1], 2, 6)


def test_only_the_offers_in_the_way_are_rescinded():
    lab = Lab(*[NODE] * 5)
    lab.framework("web", sits=True)
    lab.run(1)
    lab.job("batch", "cpus:8;mem:128", count=2, gang=True)

    assert (len(lab.cycle().rescinds), lab.running("batch"), lab.on_offer("web")) == (2, 16, 24)


def test_idle_room_is_used_before_any_offer_is_rescinded():
    lab = Lab(NODE, GPU_NODE)
    lab.framework("web", sits=True, takes_gpus=False)
    lab.run(1)
    lab.job("batch", count=3)

    assert (lab.cycle().rescinds, lab.running("batch")) == ([], 3)


def test_a_fair_offer_stands_until_it_times_out():
    lab = Lab(NODE)
    lab.framework("web", sits=True)
    lab.job("batch", count=100)
    lab.run(29)
    assert (lab.running("batch"), lab.on_offer("web")) == (4, 4)
    assert not any(plan.rescinds for plan in lab.plans)

    lab.run(1)
    assert (lab.running("batch"), lab.on_offer("web")) == (8, 0)


@pytest.mark.parametrize("habit", [{"sits": True}, {"wants": 0, "refuse_seconds": 0}])
def test_frameworks_cannot_pass_room_between_them_for_ever(habit):
    lab = Lab(NODE)
    lab.job("batch", count=4)
    lab.run(1)
    for name in "abcde":
        lab.framework(name, **habit)
    lab.job("batch", "cpus:4;mem:128")
    lab.run(30)

    assert lab.running("batch") == 8


def test_an_offer_under_a_limit_is_rescinded_for_a_job_under_that_limit():
    lab = Lab(NODE, NODE)
    lab.role("eng", limit="cpus:4")
    lab.framework("web", role="eng/web", sits=True)
    lab.run(1)
    assert lab.on_offer("eng") == 4

    lab.job("eng/batch", count=100)
    lab.run(1)
    assert (lab.running("eng/batch"), lab.on_offer("eng")) == (2, 2)


def test_a_limit_covers_the_subtree():
    lab = Lab(NODE, NODE)
    lab.role("eng", limit="cpus:6")
    lab.role("eng/ml/vision", limit="cpus:1")
    lab.framework("a", role="eng/ml/vision")
    lab.framework("b", role="eng/web", wants=2)
    lab.run(20)
    lab.framework("c", role="eng")
    lab.run(20)

    assert [lab.running(role) for role in ("eng/ml", "eng/web", "eng")] == [1, 2, 6]


def test_a_limit_binds_what_is_drawn_from_a_reservation_above_it():
    lab = Lab(NODE)
    lab.role("eng/ml", limit="cpus:3")
    lab.reserve("eng", "n1", "cpus:5")
    lab.framework("a", role="eng/ml")
    lab.run(20)

    assert lab.running("eng/ml") == 3


@pytest.mark.parametrize(("role", "most"), [("eng/ml", 14), ("eng/web", 10), ("eng", 10), ("ops", 12), ("other", 10)])
def test_guarantees_at_every_level_stay_possible(role, most):
    lab = Lab(NODE, NODE)
    lab.role("eng/ml", guarantee="cpus:4")
    lab.role("ops", guarantee="cpus:2")
    lab.framework("a", role=role)
    lab.run(20)

    assert lab.running(role) == most


def test_a_guarantee_stays_possible_under_its_parents_limit():
    lab = Lab(NODE, NODE)
    lab.role("eng", limit="cpus:10")
    lab.role("eng/ml", guarantee="cpus:6")
    lab.framework("a", role="eng/web")
    lab.run(20)

    assert lab.running("eng/web") == 4


def test_a_nested_guarantee_goes_before_fair_shares():
    lab = Lab(NODE)
    lab.role("eng", guarantee="cpus:6")
    lab.job("batch", count=100)
    lab.framework("a", role="eng/web")
    lab.run(1)

    assert (lab.running("eng"), lab.running("batch")) == (6, 2)


def test_borrowers_of_an_idle_guarantee_do_not_starve_a_framework():
    lab = Lab(NODE)
    lab.role("idle", guarantee="cpus:4")
    lab.job("batch", count=1000, runs_for=10)
    lab.run(1)
    lab.framework("web", runs_for=10)
    lab.run(30)

    assert (lab.running("batch"), lab.running("web")) == (4, 4)


@pytest.mark.parametrize("cause", [StopCause.GUARANTEE, StopCause.RESERVATION])
def test_what_was_lent_is_offered_and_taken_back_only_for_a_launch(cause):
    lab = Lab(NODE)
    if cause is StopCause.GUARANTEE:
        lab.role("web", guarantee="cpus:4")
    else:
        lab.reserve("web", "n1", "cpus:4;mem:1024")
    lab.job("batch", count=100)
    lab.run(1)
    web = lab.framework("web", wants=0)
    lab.run(100)
    assert any(offer.lent for offer in web.offered)
    assert lab.running("batch") == 8

    web.wants = 3
    lab.run(45)
    assert (lab.running("batch"), lab.running("web")) == (5, 3)
    assert [stop.cause for plan in lab.plans for stop in plan.stops] == [cause] * 3


def test_a_launch_that_cannot_take_lent_room_back_is_dropped():
    lab = Lab(NODE, min_runtime=0)
    lab.role("web", guarantee="cpus:4")
    lab.job("batch", count=8)
    lab.run(1)
    web = lab.framework("web", wants=1, sits=True)
    lab.run(1)
    lab.answer(web.offered[-1])
    lab.role("web")

    assert (len(lab.cycle().dropped), lab.running("batch")) == (1, 8)


def test_a_frameworks_task_is_not_evicted():
    lab = Lab(NODE, min_runtime=0, rebalance=True)
    lab.framework("web")
    lab.run(1)
    lab.role("batch", guarantee="cpus:4")
    lab.job("batch", count=4)
    lab.run(100)

    assert (lab.running("web"), lab.running("batch")) == (8, 0)


def test_an_owed_job_takes_offered_room_before_it_evicts():
    lab = Lab(NODE, min_runtime=0)
    lab.job("low", count=4)
    lab.framework("web", sits=True)
    lab.run(1)
    lab.role("owed", guarantee="mem:128")
    lab.run(1)
    lab.job("owed", "cpus:6;mem:128")
    plan = lab.cycle()

    assert (len(plan.stops), lab.on_offer("web")) == (2, 0)


def test_held_room_is_not_offered():
    lab = Lab(NODE)
    lab.framework("web", runs_for=7, refuse_seconds=0, wants=1)
    lab.run(3)
    lab.schedulers["web"].wants = 1000
    lab.run(6)
    lab.job("big", "cpus:8;mem:128", runs_for=1000)
    lab.run(299)
    assert lab.running("big") == 0

    lab.run(10)
    assert lab.running("big") == 8


@pytest.mark.parametrize("gang", [False, True])
def test_old_jobs_do_not_hold_one_after_another_what_is_a_frameworks_half(gang):
    lab = Lab(NODE, NODE, hold_after=5)
    for number in range(80):
        lab.job("batch", count=2 if gang else 1, runs_for=9 + number / 10, gang=gang)
    lab.run(10)
    lab.framework("web")
    lab.run(20)

    assert (lab.running("batch"), lab.running("web")) == (8, 8)


def test_the_ends_that_a_framework_declines_do_not_show_that_it_has_enough():
    lab = Lab(NODE, NODE, hold_after=5)
    for number in range(120):
        lab.job("batch", runs_for=9 + number / 10)
    lab.run(10)
    lab.framework("web", task="cpus:0.7;mem:100")
    lab.run(60)

    assert lab.running("web") >= 7


@pytest.mark.parametrize("habit", ["declines", "declines for good", "at its limit", "takes no GPUs"])
def test_a_framework_that_launches_nothing_costs_no_job_its_hold(habit):
    lab = Lab("cpus:8;mem:8192;gpus:1", hold_after=20)
    lab.role("big", weight=10)
    refuse_seconds = 10**6 if habit == "declines for good" else 5
    for name in "abc":
        lab.role(name, limit="cpus:0" if habit == "at its limit" else "")
        lab.framework(name, wants=0, refuse_seconds=refuse_seconds, takes_gpus=habit != "takes no GPUs")
    lab.run(1)
    for runs_for in (5, 7, 11):
        lab.job("small", count=1, runs_for=runs_for)
    lab.job("small", count=1000, runs_for=13)
    lab.run(41)
    lab.job("big", "cpus:1")
    lab.run(15)
    lab.job("big", "cpus:7")
    lab.run(120)

    assert lab.running("big") == 8


def test_frameworks_that_sit_on_offers_in_turn_cost_no_job_its_hold():
    lab = Lab(NODE, hold_after=20)
    for number in range(7):
        lab.job("small", runs_for=5 + 7 * number)
    lab.job("small", count=1000, runs_for=53)
    lab.run(1)
    for name in "abcde":
        lab.framework(name, sits=True)
    lab.role("big", weight=10)
    lab.job("big", "cpus:1")
    lab.run(60)
    lab.job("big", "cpus:7")
    lab.run(150)

    assert lab.running("big") == 8


@pytest.mark.parametrize(
    ("agents", "limit", "half"),
    [(["cpus:2;mem:64000", "cpus:12;mem:4096", "cpus:2;mem:512"], "", 8), ([NODE, NODE], "mem:768", 3)],
)
def test_a_cut_offer_leaves_a_job_its_part_of_memory_that_is_short(agents, limit, half):
    lab = Lab(*agents)
    lab.role("eng", limit=limit)
    lab.job("eng/batch", count=1000)
    lab.framework("web", role="eng/web")
    lab.run(1)

    assert (lab.running("eng/batch"), lab.running("eng/web")) == (half, half)


def test_books_loaded_after_a_limit_was_lowered_rescind_what_is_over_it():
    lab = Lab(NODE, NODE)
    lab.framework("web", sits=True)
    lab.run(1)
    lab.role("web", limit="cpus:8")

    assert len(run_cycle(with_frameworks(lab.books), lab.now).rescinds) == 1


def test_a_coming_reservation_is_kept_from_other_roles():
    lab = Lab(NODE)
    lab.reserve("eng", "n1", "cpus:6", start=10_000)
    lab.framework("web")
    lab.run(10)
    lab.framework("ml", role="eng/ml")
    lab.run(10)

    assert (lab.running("web"), lab.running("eng")) == (2, 6)


def test_a_job_fills_its_roles_reservation_and_leaves_the_rest_on_offer():
    lab = Lab(NODE)
    lab.reserve("eng", "n1", "cpus:6")
    lab.job("eng", count=2)
    lab.run(1)
    lab.framework("a", role="eng", sits=True)
    (offer,) = lab.cycle().offers

    assert {origin.role: part.scalars["cpus"] for origin, part in offer.parcel.parts.items()} == {"": 2000, "eng": 4000}


def test_a_window_is_announced_and_then_closes_the_agent():
    lab = Lab(NODE)
    web = lab.framework("web", sits=True)
    lab.run(1)
    lab.window("n1", 45, 100)
    plan = lab.cycle()
    assert (len(plan.rescinds), web.offered[-1].notice) == (1, Notice(45, 100))
    assert [(inverse.framework, inverse.agent) for inverse in plan.inverse_offers] == [("web", "n1")]

    lab.run(14)
    assert not lab.open
    lab.run(84)
    assert not lab.open
    lab.run(1)
    assert (lab.on_offer("web"), web.offered[-1].notice) == (8, None)
    assert [number for plan in lab.plans for number in plan.lapsed_inverse_offers] == [plan.inverse_offers[0].number]


CHANGES = {
    "a quota": lambda lab: lab.role("other", guarantee="cpus:1"),
    "a weight": lambda lab: lab.role("web", weight=2),
    "a reservation": lambda lab: lab.reserve("other", "n1", "cpus:1"),
    "its agent goes": lambda lab: lab.books.remove_agent("n1"),
    "its agent shrinks": lambda lab: lab.books.put_agent(AgentSpec("n1", parse_resources("cpus:2"))),
    "its agent is deactivated": lambda lab: lab.books.put_agent(replace(lab.books.agents["n1"].spec, active=False)),
    "it leaves the role": lambda lab: lab.books.market.put_framework(FrameworkSpec("web", ("other",))),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_change_rescinds_an_offer(change):
    lab = Lab(NODE)
    lab.framework("web", sits=True)
    lab.run(1)
    change(lab)

    assert [rescind.number for rescind in lab.cycle().rescinds] == [1]


def test_a_new_role_or_agent_rescinds_nothing():
    lab = Lab(NODE)
    lab.framework("web", sits=True)
    lab.run(1)
    lab.role("new")
    lab.books.put_agent(replace(lab.books.agents["n1"].spec, name="n2"))

    assert (lab.cycle().rescinds, lab.on_offer("web")) == ([], 16)
