import json

import pytest
from click.testing import CliRunner

from cluster.cli.main import main

OFFER = {"framework": "f", "role": "eng", "agent": "a", "resources": "cpus:1.5;cpus(eng):1;ports:[80-81]"}
AGENT = {"do": "add_agent", "id": "a", "resources": "ports:[80-81];cpus(eng):1;cpus:1.5"}
FRAMEWORK = {"do": "add_framework", "id": "f", "roles": ["eng"]}
SEAT = {"framework": "f", "role": "eng", "agent": "a"}
CYCLE = {"do": "cycle"}


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*histories, flags=()):
        for number, steps in enumerate(histories):
            (tmp_path / f"{number}.json").write_text(json.dumps({"steps": [AGENT, FRAMEWORK, *steps]}))
        files = [f"{number}.json" for number in range(len(histories))]
        return CliRunner().invoke(main, ["replay", *files, *flags], catch_exceptions=False)

    return run


def test_json_has_a_line_for_each_file_and_needs_no_expectations(replay):
    unavailable = {"do": "set_unavailability", "agent": "a", "start": 0, "duration": 1}
    result = replay([CYCLE, CYCLE], [unavailable, CYCLE | {"expect": {}}], flags=["--json"])

    first, second = (json.loads(line)["cycles"] for line in result.stdout.splitlines())
    assert result.exit_code == 0
    assert [cycle["offers"] for cycle in first] == [[OFFER], []]
    assert second[0]["inverse_offers"] == [{"framework": "f", "agent": "a"}]
    assert first[0]["engine_seconds"] > 0


def test_a_difference_is_shown_and_exits_with_1(replay):
    wrong = OFFER | {"resources": "cpus:2"}
    result = replay([CYCLE | {"expect": {"offers": [OFFER]}}], [CYCLE | {"expect": {"offers": [wrong]}}])

    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "0.json: 1 cycle made 1 offer, as expected",
        "1.json: steps[2] differs",
        "  missing: an offer to f in eng of cpus:2 on a",
        f"  not expected: an offer to f in eng of {OFFER['resources']} on a",
        "1 of 2 histories match.",
    ]


def test_a_reservations_answer_is_compared(replay):
    result = replay([{"do": "reserve", "agent": "a", "role": "x", "resources": "cpus:2", "expect": {"ok": True}}])

    assert (result.exit_code, result.stdout.splitlines()[1]) == (1, "  reserve was refused, which was not expected")


BAD = {
    "steps[2].do: 'cycel' is not a step; did you mean 'cycle'?": [{"do": "cycel"}],
    "steps[2].id: there is already an agent 'a'": [AGENT],
    "steps[2].agent: there is no agent 'b' at this point": [{"do": "clear_unavailability", "agent": "b"}],
    "steps[2]: 'f' has no offer of 'a' in 'eng'": [{"do": "decline", **SEAT}],
    "steps[3].use: is more than was offered": [CYCLE, {"do": "accept", **SEAT, "use": "cpus:2"}],
    "steps[2].resources: is more than its tasks use": [{"do": "release", **SEAT, "resources": "cpus:1"}],
    "steps[2].resources: cpus cannot be negative": [AGENT | {"id": "b", "resources": "cpus:-1"}],
    "steps[2].resources: 'cpus{dynamic}:1': what is dynamic": [AGENT | {"id": "b", "resources": "cpus{dynamic}:1"}],
    "steps[2].weight: must be above 0": [{"do": "set_weight", "role": "eng", "weight": 0}],
    "steps[2]: must be a map": ["cycle"],
}


@pytest.mark.parametrize(("message", "steps"), BAD.items(), ids=list(BAD))
def test_bad_input_names_the_file_the_step_and_the_cause(replay, message, steps):
    result = replay(steps)

    assert result.exit_code == 2
    assert f"0.json: {message}" in result.stderr
