import random
from contextlib import suppress
from dataclasses import replace

import pytest

from allocation.errors import BadInput
from allocation.foresight.copying import Copy
from allocation.foresight.effects import outcome_of
from allocation.foresight.likeness import Likeness
from allocation.foresight.trial import OutOfTime, Trial
from allocation.specs import RoleSpec, WindowSpec
from tests.allocation.builders import job
from tests.allocation.copies import contents
from tests.allocation.foresight.worlds import books_at, random_books
from tests.allocation.history import play
from tests.allocation.strategies import scenario


@pytest.mark.parametrize("seeds", [range(first, first + 50) for first in (0, 50, 100)], ids=str)
def test_a_copy_is_like_the_books_and_is_so_again_after_a_trial(seeds):
    for seed in seeds:
        books, now, chance = random_books(seed)
        before = contents(books, now)
        trial = Trial(Copy(Likeness(books)), now)
        assert contents(trial.books, now) == before, seed
        trial.settle()
        first = outcome_of(trial)
        trial.undo()

        roles = (*books.configuration.roles, RoleSpec("c", guarantee={"cpus": 8000}))
        trial.configure(replace(books.configuration, roles=roles, windows=(WindowSpec(("n0",), now, now + 99),)))
        if books.jobs:
            specs = [job.spec for job in books.jobs.values()]
            trial.submit(chance.choice(specs))
            trial.amend(replace(chance.choice(specs), priority=7))
            trial.withdraw(chance.choice(specs).id)
        trial.play(now + 700)
        trial.undo()
        assert contents(trial.books, now) == before, seed
        trial.settle()
        assert outcome_of(trial) == first, seed
        assert contents(books, now) == before, seed


def test_the_books_may_move_on_once_their_likeness_is_taken():
    books = books_at(0, job("a", count=6))
    before, likeness = contents(books, 0), Likeness(books)
    books.remove_job(0)
    books.remove_agent("n")
    assert contents(Trial(Copy(likeness), 0).books, 0) == before


def test_a_pause_can_end_a_cycle_that_is_under_way():
    books = books_at(0, job("a"), agents=[{"name": "n", "count": 100, "resources": "cpus:50"}])
    spec = books.jobs[0].spec

    def pause():
        if len(books.jobs) < len(trial.books.jobs) and trial.books.jobs[1].runs():
            raise OutOfTime

    trial = Trial(Copy(Likeness(books)), 0)
    trial.books.pause = pause
    trial.submit(replace(spec, groups=(replace(spec.groups[0], count=4000),)))
    with pytest.raises(OutOfTime):
        trial.settle()
    assert 0 < len(trial.books.jobs[1].runs()) < 500


def test_a_copy_that_follows_a_history_is_as_good_as_a_new_one():
    followed = 0
    for seed in range(60):
        copy = None

        def observe(books, now):
            nonlocal copy, followed
            likeness = Likeness(books, copy and copy.likeness)
            copy = copy or Copy(likeness)
            assert copy.follow(likeness)
            new = Copy(Likeness(books))
            assert contents(copy, now) == contents(new, now)
            outcomes = []
            for each in (copy, new):
                trial, configuration = Trial(each, now), books.configuration
                roles = tuple(replace(role, guarantee={"cpus": 3000}, limit={}) for role in configuration.roles)
                trial.configure(replace(configuration, roles=roles))
                if each is new:
                    each._fleet_changed()  # as the real books would have it
                trial.settle(now + 60)
                outcomes.append(outcome_of(trial))
            assert outcomes[0] == outcomes[1]
            followed += 1

        with suppress(BadInput):
            play(scenario(random.Random(seed).choice) | {"until": 200}, observe=observe)
    assert followed > 300
