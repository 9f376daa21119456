from dataclasses import replace

import pytest

from allocation.cycle import run_cycle
from allocation.foresight.copying import Copy
from allocation.foresight.explanations import explain
from allocation.foresight.likeness import Likeness
from allocation.foresight.line import place_in_line
from allocation.foresight.remedies import sentence
from allocation.foresight.trial import OutOfTime
from allocation.reasons import reasons_for
from allocation.resources import parse_resources
from allocation.specs import AgentSpec, RoleSpec
from tests.allocation.builders import agent, gang, job, reservation, role, run, window
from tests.allocation.copies import afresh
from tests.allocation.foresight.worlds import books_at, carry_on, random_books, submit, without_deadlines

NOW = 400
FULL = job("busy", count=4)
FIRM = job("busy", count=4, preemptible=False)


def explained(books, now, job_id, **more):
    return explain(Copy(Likeness(books)), job_id, reasons_for(books, job_id, now, in_full=True), now, **more)


def about_last(*jobs, **more):
    return explained(books_at(NOW, *jobs, **more), NOW, len(jobs) - 1)


def advice(*jobs, **more):
    found = about_last(*jobs, **more)
    assert found.tried_all
    return [sentence(remedy, found.waiting, NOW) for remedy in found.remedies]


def late(*arguments, **more):
    return job(*arguments, submit_at=NOW - 10, **more)


def test_a_limit_is_raised_for_all_that_fits_and_for_one():
    assert advice(job("a", "gpus:1", 20), agents=[agent("n", "gpus:12")], roles=[role("a", limit="gpus:8")]) == [
        "Raise the limit of a to 12 GPUs, and 4 tasks start now.",
        "Raise the limit of a to 9 GPUs, and 1 task starts now.",
    ]


def test_a_limit_is_raised_past_those_who_are_ahead():
    jobs = job("x/first", count=7), late("a", role="x/first")
    assert "Raise the limit of x to 8 CPUs, and it starts now." in advice(
        *jobs, agents=[agent("n", "cpus:16")], roles=[role("x", limit="cpus:1")]
    )


def test_every_limit_that_binds_is_raised():
    roles = [role("x", limit="cpus:1"), role("x/a", limit="cpus:1;mem:9")]
    [remedy] = about_last(job("a", count=2, role="x/a"), roles=roles).remedies
    assert remedy.changes[0].text == "raise the limit of x to 2 CPUs and of x/a to 2 CPUs"
    assert remedy.changes[0].roles[1].limit == {"cpus": 2000, "mem": 9000}


def test_a_guarantee_says_whom_it_evicts():
    found = about_last(FULL, late("a", "cpus:2"))
    assert [sentence(remedy, 1, NOW) for remedy in found.remedies] == [
        "Guarantee a 2 CPUs, and it starts in 30s.",
        "Turn on rebalance, and it starts in 30s.",
    ]
    assert [(it.name, it.tasks) for it in found.remedies[0].evictions] == [("busy", 2)]


def test_nothing_is_offered_that_does_not_work():
    assert advice(FIRM, late("a")) == []


def test_a_weight_helps_only_with_rebalance():
    jobs = job("busy", count=2), job("a", count=3)
    assert "Raise the weight of a to 3, and it starts in 30s." in advice(*jobs, policy={"rebalance": True})


def test_the_lowest_priority_that_evicts():
    jobs = job("low", count=2, role="a", priority=2), job("high", count=2, role="a", priority=9), late("a")
    assert advice(*jobs) == ["Raise the job's priority to 3, and it starts in 30s."]


def test_a_time_limit_that_ends_before_a_hold_or_a_window():
    jobs = job("busy", "cpus:2", time_limit=7700, preemptible=False), job("big", "cpus:4", submit_at=1), late("a")
    assert advice(*jobs)[0] == "Submit it again with a time_limit of 2h or less, and it starts now."
    assert advice(late("a", time_limit="1h"), maintenance=[window(1400, 2000)]) == [
        "Submit it again with a time_limit of 16m or less, and it starts now.",
        "Cancel the coming maintenance of n, and it starts now.",
    ]


def test_borrowing_what_is_reserved():
    assert advice(late("a", "cpus:4", preemptible=False), reservations=[reservation("b", "cpus:1", agent="n")]) == [
        "Submit it again as preemptible, and it starts now.",
        "Submit it again with 3 CPUs a task in place of 4 CPUs, and it starts now.",
        "Cancel the reservation of 1 CPU for b on n, and it starts now.",
    ]


@pytest.mark.parametrize(
    ("terms", "how"),
    [
        ({"constraints": "model == A100"}, "with 'model in (A100, T4)' in place of 'model == A100'"),
        ({"constraints": "level > 5"}, "with 'level >= 3' in place of 'level > 5'"),
        ({"constraints": ["level", "!model"]}, "without the constraint '!model'"),
        ({"constraints": ["rack", "!model"]}, "without its constraints"),
        ({"same": "rack"}, "without same"),
    ],
)
def test_a_constraint_is_loosened_no_more_than_it_must_be(terms, how):
    agents = [agent(attributes={"model": "T4", "level": 3})]
    assert advice(job("a", **terms), agents=agents) == [f"Submit it again {how}, and it starts now."]


def test_asking_for_less():
    agents = [agent("n", "cpus:4;mem:10000")]
    assert advice(job("a", "cpus:2;mem:16GiB"), agents=agents) == [
        "Submit it again with 9 GiB of memory a task in place of 16 GiB of memory, and it starts now."
    ]
    assert advice(job("a", "cpus:9;mem:16GiB"), agents=agents) == [
        "Submit it again with 4 CPUs, 9 GiB of memory a task in place of 9 CPUs, 16 GiB of memory, and it starts now."
    ]


def test_a_gang_that_is_too_large():
    found = about_last(gang("a", ("cpus:2", 4)), agents=[agent("n", "cpus:7")])
    assert [sentence(remedy, 4, NOW) for remedy in found.remedies] == [
        "Submit it again with 1 CPU a task in place of 2 CPUs, and 4 tasks start now.",
        "Submit it again as separate tasks, and 3 tasks start now.",
        "Submit it again as a gang of 3 tasks, and 3 tasks start now.",
    ]
    assert found.estimate.at is None
    assert "waiting will not help" in found.estimate.message


def test_two_changes_where_no_one_will_do():
    assert advice(late("a"), roles=[role("a", limit="cpus:0")], maintenance=[window(0, None)]) == [
        "Raise the limit of a to 1 CPU and end the drain of n, and it starts now."
    ]


ESTIMATES = {
    "a time limit": ([job("busy", count=4, time_limit=1000)], {}, 1000),
    "those ahead go first": ([job("first", "cpus:4", 3, role="a", time_limit=500)], {}, 1500),
    "a window's end": ([], {"maintenance": [window(0, 5000)]}, 5000),
    "its own booking": ([FULL], {"reservations": [reservation("a", "cpus:1", agent="n", start=900)]}, 930),
}


@pytest.mark.parametrize(("others", "cluster", "start"), ESTIMATES.values(), ids=list(ESTIMATES))
def test_the_estimate_is_when_it_really_starts(others, cluster, start):
    assert run(*others, late("a"), until=9000, **cluster).starts("a") == [start]
    assert about_last(*others, late("a"), **cluster).estimate.at == start


def test_a_task_that_is_stopping_has_only_the_rest_of_its_grace():
    books = books_at(NOW, FULL, late("a"), roles=[role("a", guarantee="cpus:1")])
    likeness = Likeness(books)
    likeness.kill_times = {run.key: 420 for run in likeness.stopping}
    found = explain(Copy(likeness), 1, reasons_for(books, 1, NOW), NOW)
    assert (found.estimate.at, found.waiting, found.remedies) == (420, 1, ())


@pytest.mark.parametrize(
    ("others", "cluster", "words"),
    [
        ([FULL], {}, "4 tasks on the agents that could run it have no time limit"),
        ([job("b", role="a")], {"roles": [role("a", limit="cpus:1")]}, "what fills the limit of a has no time limit"),
        ([], {"maintenance": [window(0, None)]}, "the agents that could run it are out of service, with no end set"),
    ],
)
def test_no_estimate_says_why(others, cluster, words):
    assert about_last(*others, late("a"), **cluster).estimate == (None, f"No start can be given: {words}.", False)


def test_a_service_that_restarts_at_its_limit_keeps_its_room():
    books = books_at(NOW, job("service", count=4, role="a", priority=1, time_limit=500), late("a"))
    likeness = Likeness(books)
    likeness.restarting.add(0)
    estimate = explain(Copy(likeness), 1, reasons_for(books, 1, NOW), NOW).estimate
    assert estimate == (None, "No start can be given: time limits will not free enough for it.", False)


def test_when_time_runs_out_it_says_so():
    books = books_at(NOW, job("busy", count=4, time_limit=1000), late("a"))
    slow = explained(books, NOW, 1, spent=lambda: 0.8)
    assert (slow.remedies, slow.tried_all, slow.estimate.at) == ((), False, 1000)

    def give_up():
        raise OutOfTime

    copy = Copy(Likeness(books))
    copy.pause = give_up
    ended = explain(copy, 1, reasons_for(books, 1, NOW), NOW)
    assert (ended.reasons[0].code, ended.tried_all, ended.estimate.at) == ("no_room", False, None)
    assert "would take too long" in ended.estimate.message


def test_a_start_too_far_off_to_play_to_is_counted():
    first = job("first", count=6000, role="a", time_limit=1000)
    books = books_at(NOW, first, late("a"), agents=[agent("n", "cpus:5000")])
    assert explained(books, NOW, 1).estimate == (
        1000,
        "Time limits will have freed enough for it and the jobs ahead of it in 10m. That is only counted: "
        "playing this cluster so far forward would take too long.",
        True,
    )


def test_holders_under_a_limit_and_on_the_agents():
    jobs = job("x/b", count=2, owner="kim"), job("c", count=2, owner="lee", preemptible=False), late("x/a")
    limited, room = about_last(*jobs, roles=[role("x", limit="cpus:2")]).holdings
    assert (limited.under, limited.total, limited.largest["roles"]) == ("x", 2000, [("x/b", 2000, 2000, 2)])
    assert (room.under, room.total) == (None, 4000)
    assert room.largest["owners"] == [("kim", 2000, 2000, 2), ("lee", 2000, 0, 2)]


def test_each_blocker_counts_the_agents_that_it_rules_out():
    agents = [agent("busy", count=2, attributes={"ok": 1}), agent("n", attributes={"ok": 1}), agent("other", count=4)]
    jobs = job("b", "cpus:3", 2, constraints="ok"), late("a", "cpus:2", constraints="ok")
    found = about_last(*jobs, agents=agents, maintenance=[window(0, 900)])
    assert [(it.code, it.rules_out) for it in found.reasons] == [("no_room", 2), ("maintenance", 1), ("constraint", 4)]
    assert (found.hosts, found.agents, found.reasons[0].shortfalls) == (3, 7, (("cpus", 2000, 4000),))


def test_the_line_follows_the_rules():
    waiting = [late("a"), late("p", role="a", priority=1), late("poor"), late("owed"), late("gpu", "cpus:1;gpus:1")]
    busy = job("busy", count=4, role="a", preemptible=False)
    books = books_at(NOW, busy, *waiting, agents=[agent("n", "cpus:4;gpus:1")])
    books.configure(replace(books.configuration, roles=(RoleSpec("owed", guarantee={"cpus": 1000}),)))
    place = explained(books, NOW, 1).place
    assert place.message == "It is number 5 of 5 waiting jobs; 4 jobs ahead of it want the same room."
    assert [(rival.job, rival.why) for rival in place.first_rivals] == [
        (4, "it is owed under a guarantee"),
        (5, "tasks that want GPUs go first"),
        (3, "poor has a lower share for its weight than a"),
        (2, "its priority is 1"),
    ]


def test_the_first_in_line_is_the_first_to_start():
    compared = 0
    for seed in range(100):
        books, now, _ = random_books(seed)
        books.configure(replace(books.configuration, roles=[replace(it, limit={}) for it in books.configuration.roles]))
        books.put_agent(AgentSpec("vast", parse_resources("cpus:999;mem:9999;gpus:99;licences:99;ports:[1-99]")))
        books.prepare(now)
        first = [job for job in books.jobs.values() if (place := place_in_line(books, job)[0]) and place.position == 1]
        if first and not (books.claims or books.fleet.with_reservations or reasons_for(books, first[0].id, now)):
            compared += 1
            assert run_cycle(books, now).starts[0].task.job == first[0].id, seed
    assert compared > 15


@pytest.mark.parametrize("seeds", [range(first, first + 40) for first in (0, 40)], ids=str)
def test_remedies_come_true(seeds):
    kinds = set()
    for seed in seeds:
        books, now, _ = random_books(seed)
        books = without_deadlines(books, now, 240)
        books.prepare(now)
        for waiter in list(books.queue.waiting_jobs)[:3]:
            for remedy in explained(books, now, waiter.id).remedies:
                changed, job_id = afresh(books), waiter.id
                for change in remedy.changes:
                    kinds.add(change.kind)
                    changed.configure(change.applied_to(changed.configuration))
                    if change.priority is not None:
                        changed.put_job(replace(waiter.spec, priority=change.priority))
                    if change.resubmitted:
                        if not waiter.runs():
                            changed.remove_job(job_id)
                        submit(changed, change.resubmitted, now, job_id := 99)
                if not any(change.kind == "time_limit" for change in remedy.changes):
                    assert carry_on(changed, now, remedy.at)[0][job_id] > 0, (seed, remedy)
                elif remedy.at == now:
                    assert job_id in {start.task.job for start in run_cycle(changed, now).starts}, (seed, remedy)
    assert len(kinds) >= 7
