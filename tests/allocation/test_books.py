"""What happens on a live cluster and in no scenario: settings and agents change under running work."""

from dataclasses import replace

from allocation.books import Books
from allocation.cycle import run_cycle
from allocation.resources import parse_amounts, parse_resources
from allocation.specs import AgentSpec, Configuration, GroupSpec, JobSpec, RoleSpec, StopCause, TaskKey, WindowSpec
from allocation.standing import role_standings
from tests.allocation.copies import afresh, contents


def books_with(resources):
    books = Books()
    books.put_agent(AgentSpec("n", parse_resources(resources)))
    return books


def submit(books, resources, count=1, **more):
    spec = JobSpec(len(books.jobs), (GroupSpec(parse_amounts(resources), count),), **more)
    books.put_job(spec)
    books.tasks_wait(spec.id, 0, range(count))
    return spec


def test_lowering_a_limit_kills_nothing_and_raising_it_starts_more():
    books = books_with("cpus:4")
    submit(books, "cpus:1", 2, role="a")
    run_cycle(books, 0)
    books.configure(Configuration(roles=(RoleSpec("a", limit={"cpus": 1000}),)))
    submit(books, "cpus:1", role="a", priority=1)
    plan = run_cycle(books, 100)
    assert (plan.starts, plan.stops) == ([], [])
    books.configure(Configuration(roles=(RoleSpec("a", limit={"cpus": 3000}),)))
    assert len(run_cycle(books, 101).starts) == 1


def test_a_drain_that_begins_at_once_still_gives_the_grace():
    books = books_with("cpus:4")
    submit(books, "cpus:1", preemptible=False)
    run_cycle(books, 0)
    books.configure(Configuration(windows=(WindowSpec(("n",), 10),)))
    assert [(stop.cause, stop.kill_at) for stop in run_cycle(books, 10).stops] == [(StopCause.MAINTENANCE, 40)]


def test_an_agent_that_comes_back_with_fewer_gpus():
    books = books_with("cpus:4;gpus:2")
    submit(books, "cpus:1;gpus:1", 3)
    run_cycle(books, 0)
    books.put_agent(AgentSpec("n", parse_resources("cpus:1;gpus:1")))
    plan = run_cycle(books, 1)
    assert (plan.starts, [(stop.task.number, stop.cause) for stop in plan.stops]) == ([], [(1, StopCause.SHRUNK)])
    assert books.agents["n"].free == 0


def test_a_resource_that_comes_to_exist_serves_the_tasks_and_limits_that_named_it():
    books = books_with("cpus:4")
    books.configure(Configuration(roles=(RoleSpec("a", limit={"seats": 2000}),)))
    submit(books, "seats:1", 3, role="a")
    assert run_cycle(books, 0).starts == []
    books.put_agent(AgentSpec("m", parse_resources("seats:5")))
    assert len(run_cycle(books, 1).starts) == 2


def test_ports_are_given_once_and_come_back():
    books = books_with("ports:[80-81,443-443]")
    submit(books, "ports:2", 2)
    submit(books, "ports:1")
    assert [start.ports for start in run_cycle(books, 0).starts] == [(80, 81), (443,)]
    books.task_done(TaskKey(0, 0, 0))
    assert [start.ports for start in run_cycle(books, 1).starts] == [(80, 81)]


def test_being_told_twice_changes_nothing():
    books = books_with("cpus:1")
    spec = submit(books, "cpus:1", 2)
    (start,) = run_cycle(books, 5).starts
    before = contents(books, 5)
    books.put_job(spec)
    books.task_runs(start.task, start.agent, 5)
    books.tasks_wait(spec.id, 0, [1])
    books.task_done(TaskKey(99, 0, 0))
    assert contents(books, 5) == before


def test_a_changed_job_keeps_its_tasks():
    books = books_with("cpus:1")
    spec = submit(books, "cpus:1", 2, role="a")
    run_cycle(books, 0)
    books.put_job(replace(spec, priority=3))
    standing = role_standings(books)["a"]
    assert (standing.running, standing.waiting, standing.dominant_share) == (1, 1, 1)


def test_an_eviction_under_way_survives_a_restart_and_a_cancel_frees_its_room():
    books = books_with("cpus:1")
    submit(books, "cpus:1")
    run_cycle(books, 0)
    urgent = submit(books, "cpus:1", priority=1)
    (stop,) = run_cycle(books, 100).stops
    for cancelled, starter in ((False, urgent.id), (True, 0)):
        restarted = afresh(books)
        assert run_cycle(restarted, 101).stops == []
        if cancelled:
            restarted.remove_job(urgent.id)
        restarted.tasks_wait(0, 0, [stop.task.number])
        assert [start.task.job for start in run_cycle(restarted, 102).starts] == [starter]


def test_scarce_resources_have_shares_of_their_own():
    books = books_with("cpus:8;mem:100;gpus:2")
    submit(books, "cpus:1;mem:25;gpus:2", role="x/a")
    run_cycle(books, 0)
    standing = role_standings(books)["x"]
    assert (standing.dominant_resource, standing.dominant_share, standing.scarce_shares) == ("mem", 0.25, {"gpus": 1})


def test_a_withdrawn_gpu_is_given_to_nobody_and_its_task_moves():
    books = books_with("cpus:4;gpus:3")
    submit(books, "cpus:1;gpus:1", 2)
    assert [start.gpus for start in run_cycle(books, 0).starts] == [(0,), (1,)]
    books.put_agent(replace(books.agents["n"].spec, withdrawn_gpus=frozenset({0})))
    assert [(stop.task.number, stop.cause) for stop in run_cycle(books, 1).stops] == [(0, StopCause.SHRUNK)]

    books.tasks_wait(0, 0, [0])
    submit(books, "cpus:1;gpus:0.5")
    assert [start.gpus for start in run_cycle(books, 2).starts] == [(2,)]
    assert books.layout.unpack(books.totals)["gpus"] == 2000
