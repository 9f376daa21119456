from collections import Counter
from dataclasses import replace

import pytest

from allocation.foresight.copying import Copy
from allocation.foresight.likeness import Likeness
from allocation.foresight.previews import preview
from allocation.specs import NEVER, GroupSpec, JobSpec, ReservationSpec, RoleSpec, TaskKey, WindowSpec
from allocation.standing import role_standings
from tests.allocation.builders import agent, gang, job, role, window
from tests.allocation.copies import afresh
from tests.allocation.foresight.worlds import books_at, carry_on, random_books, submit, without_deadlines
from tests.allocation.strategies import ROLES

TWO_CPUS = {"cpus": 2000}


def shown(books, now, jobs=(), **changes):
    return preview(Copy(Likeness(books)), now, replace(books.configuration, **changes), jobs)


def rows(effects):
    return [(effect.name, effect.tasks, effect.at, *(["later"] if effect.later else [])) for effect in effects]


def test_a_higher_limit_starts_tasks():
    books = books_at(10, job("a", count=6), roles=[role("a", limit="cpus:1")])
    result = shown(books, 10, roles=(RoleSpec("a", limit={"cpus": 3000}),))
    assert (rows(result.starts), result.evictions, result.is_complete) == ([("a", 2, 10)], (), True)
    [shares] = result.shares
    assert (shares.before.dominant_share, shares.after.dominant_share, shares.changed) == (0.25, 0.75, True)


def test_a_guarantee_is_shown_after_min_runtime_and_grace():
    books = books_at(10, job("a", count=4), job("b", count=4, submit_at=1))
    result = shown(books, 10, roles=(RoleSpec("b", guarantee=TWO_CPUS),))
    assert (rows(result.evictions), rows(result.starts), result.settled_at) == ([("a", 2, 60)], [("b", 2, 90)], 90)
    assert result.evictions[0].why == "to meet a guarantee, for job b of b"


def test_what_would_happen_anyway_is_left_out():
    roles = [role("b", guarantee="cpus:1")]
    books = books_at(10, job("a", count=4), job("b", count=4, submit_at=1), roles=roles)
    assert shown(books, 10).starts == shown(books, 10).evictions == ()
    assert rows(shown(books, 10, roles=(RoleSpec("b", guarantee={"cpus": 3000}),)).evictions) == [("a", 2, 60)]
    undone = shown(books, 10, roles=())
    assert (rows(undone.spared), rows(undone.held_back)) == ([("a", 1, 60)], [("b", 1, 90)])


def test_short_tasks_are_counted_once_however_long_it_takes_to_settle():
    books = books_at(0, job("a", count=50, time_limit=5), roles=[role("a", limit="cpus:1")])
    assert rows(shown(books, 0, roles=()).starts) == [("a", 3, 0)]


def test_a_drain_moves_tasks_to_other_agents():
    books = books_at(100, job("a", count=3), agents=[agent("m"), agent("n", "cpus:2", join_at=1)])
    result = shown(books, 100, windows=(WindowSpec(("m",), 100),))
    assert (rows(result.evictions), rows(result.starts)) == ([("a", 3, 100)], [("a", 2, 130)])


def test_a_later_window_names_what_would_still_be_running():
    jobs = job("ends", time_limit=500), job("stays"), gang("whole", ("cpus:2", 2))
    books = books_at(100, *jobs, agents=[agent("m"), agent("n", "cpus:2")])
    busy = books.jobs[1].runs()[0].agent.name
    result = shown(books, 100, windows=(WindowSpec(("m", "n"), 1000, 2000),))
    assert rows(result.evictions) == [("whole", 2, 970, "later"), ("stays", 1, 970, "later")]
    books.configure(replace(books.configuration, windows=(WindowSpec((busy,), 1000, 2000),)))
    assert ("stays", 1, 970, "later") in rows(shown(books, 100, windows=()).spared)
    assert shown(books, 100).evictions == ()


def test_what_a_job_loses_later_is_not_added_to_what_it_loses_now():
    books = books_at(100, job("a", count=5), agents=[agent("m", "cpus:2"), agent("n", "cpus:3")])
    result = shown(books, 100, windows=(WindowSpec(("m",), 100), WindowSpec(("n",), 9000, 9900)))
    assert rows(result.evictions) == [("a", 2, 100), ("a", 3, 8970, "later")]


@pytest.mark.parametrize(("start", "evicted"), [(2000, ("a", 3, 1970, "later")), (9000, ("a", 3, 8970, "later"))])
def test_a_new_window_is_not_blamed_for_one_that_was_there(start, evicted):
    books = books_at(100, job("a", count=5), agents=[agent("m", "cpus:2"), agent("n", "cpus:3")])
    known = WindowSpec(("m",), 5000, 6000)
    books.configure(replace(books.configuration, windows=(known,)))
    assert rows(shown(books, 100, windows=(known, WindowSpec(("n",), start, start + 900))).evictions) == [evicted]


@pytest.mark.parametrize(("start", "evicted"), [(100, [("a", 1, 100)]), (500, [("a", 1, 470, "later")]), (5000, [])])
def test_moving_a_window_forward_evicts_sooner(start, evicted):
    books = books_at(100, job("a"), maintenance=[window(4000, 9000)])
    assert rows(shown(books, 100, windows=(WindowSpec(("n",), start, 9000),)).evictions) == evicted


def test_a_later_booking_names_its_borrowers_and_who_then_starts():
    books = books_at(100, job("a", count=4), job("b", count=3, submit_at=1))
    result = shown(books, 100, reservations=(ReservationSpec("b", "n", TWO_CPUS, 5000, 9000),))
    assert (rows(result.evictions), rows(result.starts)) == ([("a", 2, 5000, "later")], [("b", 2, 5030, "later")])
    assert not any(shares.changed for shares in result.shares)


def test_a_later_booking_evicts_nobody_who_will_have_ended():
    books = books_at(100, job("a", count=4, time_limit=1000), job("b", count=3, submit_at=1))
    result = shown(books, 100, reservations=(ReservationSpec("b", "n", TWO_CPUS, 5000, 9000),))
    assert result.evictions == result.starts == ()


def test_proposed_jobs_have_places_instead_of_ids():
    books = books_at(100, job("a", count=3))
    jobs = [JobSpec(0, (GroupSpec({"cpus": 9000}),)), JobSpec(0, (GroupSpec(TWO_CPUS),), role="a", priority=1)]
    result = shown(books, 100, jobs)
    assert [(effect.job, effect.new, effect.tasks) for effect in result.starts] == [(None, 1, 1)]
    assert [(effect.job, effect.why) for effect in result.evictions] == [
        (0, "for the new job, which has a higher priority")
    ]


def test_a_cancelled_task_does_not_start_again():
    books = books_at(100, job("a"), agents=[agent("m"), agent("n")], maintenance=[window(1, 900, "n")])
    books.task_runs(TaskKey(0, 0, 0), "m", 0, stopping=True)
    books.configure(replace(books.configuration, roles=(RoleSpec("a", limit={"cpus": 0}),)))
    likeness = Likeness(books)
    lifted = replace(books.configuration, roles=())
    assert rows(preview(Copy(likeness), 100, lifted).starts) == [("a", 1, 130)]
    likeness.ending.add(TaskKey(0, 0, 0))
    assert preview(Copy(likeness), 100, lifted).starts == ()


def random_change(books, now, pick):
    configuration, names = books.configuration, sorted(books.agents) or ["n0"]
    amounts = pick([{"cpus": 1000}, {"cpus": 4000}, {"cpus": 12_000}, {"gpus": 1000}, {"gpus": 3000}])
    spec = RoleSpec(pick(ROLES), pick([1, 3]), **pick([{"guarantee": amounts}, {"limit": amounts}, {}]))
    setting = pick([{"rebalance": True}, {"min_runtime": 0}, {"hold_after": 0}, {"scarce": ()}, {"grace": 5}])
    changes = [
        {"roles": (*(other for other in configuration.roles if other.name != spec.name), spec)},
        {"roles": ()},
        {"policy": replace(configuration.policy, **setting)},
        {"windows": (*configuration.windows, WindowSpec((pick(names),), now, pick([NEVER, now + 900])))},
        {"windows": ()},
        {"reservations": (ReservationSpec(pick(ROLES), pick(names), {"cpus": pick([2000, 4000])}),)},
    ]
    jobs = [replace(job.spec, role=pick(ROLES), priority=pick([0, 3])) for job in books.jobs.values()]
    return replace(configuration, **(pick(changes) | pick(changes))), jobs[: pick([0, 0, 1])]


def near(effects, new_id):
    return Counter({new_id if it.job is None else it.job: it.tasks for it in effects if not it.later})


@pytest.mark.parametrize("seeds", [range(first, first + 100) for first in (0, 100, 200)], ids=str)
def test_previews_come_true(seeds):
    eventful = 0
    for seed in seeds:
        books, now, chance = random_books(seed)
        books.configure(
            replace(books.configuration, windows=[w for w in books.configuration.windows if w.start <= now])
        )
        books = without_deadlines(books, now, 240)
        configuration, jobs = random_change(books, now, chance.choice)
        result = preview(Copy(Likeness(books)), now, configuration, jobs)
        assert result.is_complete

        changed, new_id = afresh(books), max(books.jobs, default=0) + 1
        changed.configure(configuration)
        for spec in jobs:
            submit(changed, spec, now, new_id)
        started, evicted = carry_on(changed, now, result.horizon, books.policy.grace)
        started_anyway, evicted_anyway = carry_on(books, now, result.horizon)
        assert near(result.starts, new_id) == started - started_anyway, seed
        assert near(result.evictions, new_id) == evicted - evicted_anyway, seed
        assert near(result.held_back, new_id) == started_anyway - started, seed
        after = {name: standing.allocated for name, standing in role_standings(changed).items() if standing.allocated}
        assert {it.role: it.after.allocated for it in result.shares if it.after.allocated} == after, seed
        eventful += bool(result.starts or result.evictions)
    assert eventful > len(seeds) / 5
