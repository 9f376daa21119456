"""Random clusters with both jobs and frameworks. The lab checks room, devices, ports and limits at every cycle."""

import os
from random import Random

import pytest

from allocation.specs import NEVER
from tests.allocation.copies import contents
from tests.allocation.offers.lab import Lab, with_frameworks

AGENTS = ("cpus:8;mem:8192;ports:[1-6]", "cpus:4;mem:16384;disk:100", "cpus:16;mem:16384;gpus:4;ports:[1-3]")
ROLES = ("a", "a/x", "a/y", "b", "c")
TASKS = ("cpus:1;mem:128", "cpus:3;mem:4096", "cpus:0.5;mem:64;ports:2", "cpus:2;mem:512;gpus:1", "cpus:7;mem:128")
SEEDS = sorted({*range(int(os.environ.get("EVENHAND_EXAMPLES", "30"))), 118, 197, 207, 226, 357})  # these found faults


def something_happens(lab, chance):
    role, task, agent = chance.choice(ROLES), chance.choice(TASKS), chance.choice(sorted(lab.books.agents))
    runs_for = chance.choice([3, 20, 100, NEVER])
    match chance.randrange(10):
        case 0 | 1 | 2:
            task = chance.choice([task, task, "cpus:1;gpus:0.5"])
            kind = {"gang": chance.random() < 0.2, "preemptible": chance.random() < 0.8}
            lab.job(role, task, chance.choice([1, 2, 9]), runs_for, priority=chance.choice([0, 0, 1]), **kind)
        case 3 | 4 | 5:
            habits = {"sits": chance.random() < 0.3, "wants": chance.choice([0, 3, 30])}
            refusal = {"refuse_seconds": chance.choice([0, 5, 60])}
            lab.framework(f"f{len(lab.schedulers)}", role, task, runs_for=runs_for, **habits, **refusal)
        case 6 | 7:
            guarantee, limit = chance.choice(["", "cpus:3", "gpus:1"]), chance.choice(["", "cpus:5", "cpus:9;gpus:2"])
            lab.role(role, chance.choice([1, 2]), guarantee, limit)
        case 8 if not any(each.agent == agent for each in lab.configuration.reservations):
            lab.reserve(role, agent, "cpus:3;mem:1024", start=lab.now + chance.choice([0, 50]))
        case 9:
            start = lab.now + chance.choice([0, 80])
            lab.window(agent, start, start + 30)


@pytest.mark.parametrize("seed", SEEDS)
def test_cycles_settle_and_the_books_end_at_zero(seed):
    chance = Random(seed)
    agents = chance.choices(AGENTS, k=chance.randint(1, 4))
    lab = Lab(*agents, min_runtime=10, grace=5, hold_after=60, rebalance=chance.random() < 0.2)
    for _ in range(20):
        something_happens(lab, chance)
        lab.run(chance.choice([0, 1, 12, 40]))
        lab.settle()
        again = lab.cycle()
        assert (again.starts, again.stops, again.offers, again.rescinds) == ([], [], [], [])
        if not any(offer.lent for offer in lab.open.values()):
            assert contents(with_frameworks(lab.books), lab.now) == contents(lab.books, lab.now)

    for name in lab.schedulers:
        lab.books.market.remove_framework(name)
    for job in list(lab.books.jobs):
        lab.books.remove_job(job)
    for role in (lab.books.roles.root, *lab.books.roles):
        assert (role.used, role.firm, role.scraps, role.seats) == (0, 0, 0, 0)
        assert not any(name.startswith("framework") for name in role.owners)
    for agent in lab.books.agents.values():
        assert (agent.free, agent.drawn, agent.untaken) == (agent.capacity, {}, agent.reserved)
