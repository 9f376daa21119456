"""Rule 21: the sentences, with their numbers."""

from tests.allocation.builders import agent, gang, job, reservation, role, run, window

BUSY = job("busy", "cpus:3", time_limit=1000)


def why(*jobs, until=400, **more):
    return [f"{reason.code}: {reason.message}" for reason in run(*jobs, until=until, **more).reasons["a"]]


def test_limit():
    assert why(job("a", count=3, role="x/a"), roles=[role("x", limit="cpus:2")]) == [
        "limit: Role x is limited to 2 CPUs and holds 2; a task asks for 1."
    ]


def test_too_big():
    assert why(job("a", "cpus:5;gpus:1")) == [
        "too_big: A task asks for 5 CPUs, and the largest agent has 4.",
        "too_big: A task asks for 1 GPU, and no agent has any.",
    ]


def test_a_misspelt_resource():
    assert why(job("a", "CPUs:1")) == [
        "too_big: A task asks for the resource 'CPUs', and no agent has any; did you mean 'cpus'?"
    ]


def test_every_reason_that_applies():
    agents = [agent("n", attributes={"rack": "r1"}), agent("m", count=2)]
    waiting = job("a", "cpus:2", 3, constraints="rack == r1")
    assert why(waiting, agents=agents, roles=[role("a", limit="cpus:5")]) == [
        "limit: Role a is limited to 5 CPUs and holds 4; a task asks for 2.",
        "no_room: Of 1 agent that could run a task, 1 has less than 2 CPUs free.",
        "constraint: The constraint 'rack == r1' rules out 2 of 3 agents.",
    ]


def test_free_gpus_that_are_not_on_one_device():
    assert why(job("b", "gpus:0.6", 2), job("a", "gpus:0.5", submit_at=1), agents=[agent("n", "gpus:2")], until=2) == [
        "no_room: Of 1 agent that could run a task, 1 has less than 0.5 GPUs free on any one device."
    ]


def test_gang():
    assert why(BUSY, gang("a", ("cpus:1", 3), submit_at=1)) == [
        "gang: The gang's 3 tasks must start together, and only 1 of them fits now.",
        "no_room: Of 1 agent that could run a task, 1 has less than 1 CPU free.",
        "no_room: Room is held for it on n; it should be free in 10m.",
    ]


def test_a_gang_larger_than_the_cluster():
    reasons = why(gang("a", ("cpus:1", 5)))
    assert "too_big: No way was found to fit the whole gang, even if the cluster were empty." in reasons


def test_a_huge_gang_is_counted():
    assert why(BUSY, gang("a", ("cpus:0.001", 2000), submit_at=1), until=2) == [
        "gang: The gang's 2,000 tasks must start together, and at most 1,000 of them fit now.",
        "no_room: Not enough is free for the rest.",
    ]


def test_held():
    assert why(BUSY, job("big", "cpus:4", submit_at=1), job("a", submit_at=400)) == [
        "held: Room on n is held for job big of role big, which needs it in 10m; "
        "only a task whose time limit ends by then may use it."
    ]


def test_another_roles_guarantee():
    assert why(job("a", "cpus:2", preemptible=False), roles=[role("b", guarantee="cpus:3")]) == [
        "reserved: The job is not preemptible, so it cannot borrow the 3 CPUs guaranteed to or reserved for other "
        "roles. That leaves 1 for such work, and it asks for 2."
    ]


def test_a_siblings_guarantee_under_a_limit():
    roles = [role("x", limit="cpus:3"), role("x/b", guarantee="cpus:2")]
    assert why(job("a", "cpus:2", role="x/a", preemptible=False), roles=roles) == [
        "reserved: The job is not preemptible, so it cannot borrow the 2 CPUs guaranteed to or reserved for other "
        "roles under the limit of x. That leaves 1 for such work, and it asks for 2."
    ]


def test_a_fraction_that_would_spoil_a_guaranteed_gpu():
    waiting, roles = job("a", "gpus:0.6", 3, preemptible=False), [role("b", guarantee="gpus:1")]
    assert why(waiting, agents=[agent("n", "gpus:3")], roles=roles) == [
        "reserved: The job is not preemptible, so it must leave whole GPUs for other roles' guarantees and "
        "reservations; 0 more devices may be used by such work."
    ]


def test_a_coming_reservation():
    assert why(job("a", preemptible=False), reservations=[reservation("b", "cpus:4", agent="n", start=4000)]) == [
        "reserved: Room on n is reserved for b in 1h; the job is not preemptible, and would not end by then."
    ]


def test_maintenance_now_and_soon():
    windows = [window(0, 900, "m"), window(1000, 2000, "n")]
    assert why(job("a", time_limit="1h"), agents=[agent("n"), agent("m")], maintenance=windows) == [
        "maintenance: 1 agent that could run it is in maintenance: m.",
        "maintenance: Maintenance on n begins in 10m, before its time limit of 1h would end.",
    ]


def test_room_that_is_being_made():
    assert why(BUSY, job("a", "cpus:2", role="busy", priority=1, submit_at=390)) == [
        "no_room: Room is being made for 1 task on n: others are stopping."
    ]
