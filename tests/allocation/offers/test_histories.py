"""Histories with what Mesos's own allocator did, and random ones with what the rules as written would do."""

import json
import os
from pathlib import Path
from random import Random

import pytest

from allocation.replay.histories import History
from allocation.replay.player import Cycled, play
from allocation.replay.results import cycle_document, differences
from tests.allocation.offers.reference import Writer

OBSERVED = sorted((Path(__file__).parent / "histories").glob("*.json"))
SEEDS = range(int(os.environ.get("EVENHAND_EXAMPLES", "40")))


def assert_as_expected(written):
    outcomes = 0
    for outcome in play(History.parse(written), lambda: 0):
        assert list(differences(outcome)) == [], f"step {outcome.position}"
        outcomes += 1
    assert outcomes == sum("expect" in step for step in written["steps"])


@pytest.mark.parametrize("path", OBSERVED, ids=lambda path: path.stem)
def test_what_mesos_did(path):
    written = json.loads(path.read_text())

    assert_as_expected(written)
    for cycled in (outcome for outcome in play(History.parse(written), lambda: 0) if isinstance(outcome, Cycled)):
        expected = written["steps"][cycled.position]["expect"]["offers"]
        assert sorted(cycle_document(cycled)["offers"], key=str) == sorted(expected, key=str)


@pytest.mark.parametrize("seed", SEEDS)
def test_many_agents_in_one_cycle(seed):
    assert_as_expected(Writer(Random(seed)).history(120))
