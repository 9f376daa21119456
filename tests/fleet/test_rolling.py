from datetime import datetime, timedelta

import pytest

from allocation.specs import StopCause
from tests.rest.stage import add_agent, later, listed, made, refusal, reply, start, submit, trail
from tests.support.attempts import run_pool_cycle

PLAN = {"agents": ["gpu-*"], "each": "30m"}


@pytest.fixture(autouse=True)
def agents(db):
    return [add_agent(f"gpu-{number}", rack=f"r{number % 2}") for number in (1, 2, 3, 10, 11)] + [add_agent("cpu-[1]")]


def roll(api, **plan):
    return made(api, "maintenance/rolling", **PLAN | plan)["windows"]


def test_steps_follow_one_another_in_the_order_of_names(api):
    windows = roll(api, at_a_time=2, gap="5m", start="2131-03-01T09:00Z", reason="driver")
    assert [(set(window["agents"]), window["start"][11:16], window["end"][11:16]) for window in windows] == [
        ({"gpu-1", "gpu-2"}, "09:00", "09:30"),
        ({"gpu-3", "gpu-10"}, "09:35", "10:05"),
        ({"gpu-11"}, "10:10", "10:40"),
    ]
    assert listed(api, "maintenance", series=windows[0]["series"]) == [window["id"] for window in windows]
    assert [entry["after"]["reason"] for entry in trail(api, "maintenance.create")] == ["driver"] * 3


@pytest.mark.parametrize(
    ("plan", "picked"),
    [
        ({"agents": [], "constraints": "rack == r0"}, {"gpu-2", "gpu-10"}),
        ({"agents": ["gpu-1?", "gpu-1"], "constraints": ["rack == r1"]}, {"gpu-1", "gpu-11"}),
        ({"agents": "cpu-[1]"}, {"cpu-[1]"}),
    ],
)
def test_agents_are_picked_by_pattern_and_attribute(api, plan, picked):
    assert set(roll(api, at_a_time=10**20, **plan)[0]["agents"]) == picked


@pytest.mark.parametrize(
    ("plan", "field", "words"),
    [
        ({"agents": []}, "agents", "name some agents"),
        ({"agents": ["gpu-1", "GPU-*"]}, "agents", "no agent matches 'GPU-*'"),
        ({"agents": ["gpu1"]}, "agents", "did you mean 'gpu-1'"),
        ({"constraints": ["rack == r9"]}, "constraints", "no agent of those"),
        ({"at_a_time": 0}, "at_a_time", "at least 1"),
        ({"each": 1e-9}, "each", "at least a second"),
        ({"each": "20000d"}, "each", "after the year"),
        ({"start": "2001-01-01T00:00Z"}, "start", "so long ago"),
    ],
)
def test_a_plan_that_cannot_be_right_makes_no_window(api, plan, field, words):
    assert words in refusal(api.post("/api/maintenance/rolling/", PLAN | plan), field)
    assert listed(api, "maintenance") == []


def test_cancelling_the_rest_spares_the_open_step_and_other_windows(api):
    first, *rest = roll(api)
    other = made(api, "maintenance", agents=["gpu-1"], start=later(days=1))
    cancelled = reply(api.post(f"/api/maintenance/{first['id']}/cancel-rolling/"))["cancelled"]
    assert cancelled == [window["id"] for window in rest]
    assert listed(api, "maintenance") == [first["id"], other["id"]]
    assert "not a step" in refusal(api.post(f"/api/maintenance/{other['id']}/cancel-rolling/"))


def test_progress_says_what_is_left_and_when_it_must_go(api, agents):
    task = start(submit(api, count=2, resources="cpus:1"), agents[0], (0, 1))
    window = made(api, "maintenance", agents=["gpu-1", "gpu-2"], start=later(hours=2))
    progress = reply(api.get(f"/api/maintenance/{window['id']}/progress/"))
    told_at = datetime.fromisoformat(progress.pop("told_at"))
    assert progress == {"agents": 2, "empty": 1, "tasks": 2, "busy": {"gpu-1": 2}, "empty_by": window["start"]}
    assert told_at == datetime.fromisoformat(window["start"]) - timedelta(seconds=30)

    reply(api.patch(f"/api/maintenance/{window['id']}/", {"start": None}))
    run_pool_cycle()
    task.refresh_from_db()
    assert task.stop_cause == StopCause.MAINTENANCE
    progress = reply(api.get(f"/api/maintenance/{window['id']}/progress/"))
    assert datetime.fromisoformat(progress["empty_by"]) == task.kill_at
