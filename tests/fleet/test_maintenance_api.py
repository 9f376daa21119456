import pytest

from cluster.cycles.reader import current_books
from tests.rest.stage import add_agent, later, listed, made, refusal, reply, trail


@pytest.fixture(autouse=True)
def agents(db):
    return add_agent("node-1"), add_agent("node-2")


def test_a_window_is_stored_in_utc_and_reaches_the_books(api):
    times = {"start": "2131-03-01T09:00:00+01:00", "end": "2131-03-01 12:00Z"}
    window = made(api, "maintenance", agents=["node-2", "node-1", "node-2"], reason="<b>firmware</b>", **times)
    assert window == {
        "id": window["id"],
        "agents": ["node-1", "node-2"],
        "start": "2131-03-01T08:00:00Z",
        "end": "2131-03-01T12:00:00Z",
        "reason": "<b>firmware</b>",
        "machines": [],
        "down": False,
        "series": None,
    }
    with current_books() as books:
        (spec,) = books.configuration.windows
    assert (spec.agents, spec.end - spec.start) == (("node-1", "node-2"), 4 * 3600)


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"agents": ["node-1", "nod-2"]}, "agents", "no agent 'nod-2'; did you mean 'node-2'"),
        ({"agents": []}, "agents", "empty"),
        ({"start": "2131-03-01T09:00:00"}, "start", "no time zone"),
        ({"start": later(days=2), "end": later(days=1)}, "end", "after the start"),
        ({"end": later(days=-1)}, "end", "in the past"),
    ],
)
def test_a_bad_window_is_refused(api, fields, field, words):
    assert words in refusal(api.post("/api/maintenance/", {"agents": ["node-1"]} | fields), field)
    assert listed(api, "maintenance") == []


def test_a_window_is_moved_ended_early_and_cancelled(api):
    window = made(api, "maintenance", agents="node-1", end=later(hours=2))
    address = f"/api/maintenance/{window['id']}/"
    assert reply(api.patch(address, window)) == window
    assert trail(api, "maintenance.update") == []
    reply(api.patch(address, {"agents": ["node-2"], "start": later(hours=-1)}))
    assert listed(api, "agents", "state") == ["active", "down"]
    assert "after the start" in refusal(api.patch(address, {"end": later(hours=-2)}), "end")
    reply(api.patch(address, {"end": later(seconds=-1)}))
    assert listed(api, "agents", "state") == ["active", "active"]
    assert "after the start" in refusal(api.patch(address, {"start": None}), "end")
    reply(api.delete(address), 204)
    reply(api.delete(address), 404)
    assert trail(api, "maintenance.delete")[0]["before"]["agents"] == ["node-2"]
