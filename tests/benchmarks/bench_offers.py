"""One offer cycle over many idle agents. Each measurement has a process of its own."""

import gc
import resource
import statistics
import sys

from allocation.books import Books
from allocation.resources import parse_resources
from allocation.specs import AgentSpec, Configuration, FrameworkSpec, RoleSpec
from cluster.interpreter import tune_for_books
from tests.benchmarks.bench_engine import alone, timed
from tests.benchmarks.measure import loop_seconds, report

AGENTS, FRAMEWORKS, ROLES = 10_000, 1000, 100
RESOURCES = parse_resources("cpus:64;mem:262144;disk:1000000;ports:[31000-32000]")
TRIES = 3


def cluster(agents, with_quota):
    """With quota, each role is guaranteed half of an equal part and limited to twice it."""
    tune_for_books()
    books = Books()
    half, twice = (
        {name: int(each * agents / ROLES * part) for name, each in RESOURCES.scalars.items()} for part in (0.5, 2)
    )
    books.configure(
        Configuration(roles=tuple(RoleSpec(f"r{role}", 1, half, twice) for role in range(ROLES * with_quota)))
    )
    for number in range(agents):
        books.put_agent(AgentSpec(f"agent-{number}", RESOURCES))
    for number in range(FRAMEWORKS):
        books.market.put_framework(FrameworkSpec(f"f{number}", (f"r{number % ROLES}",)))
    return books


def cycles(agents, with_quota):
    """Scaled CPU seconds of four cycles, and the peak megabytes."""
    books, seconds = cluster(agents, with_quota), []
    market, before = books.market, loop_seconds()

    def cycle(now, offers):
        gc.collect()
        plan, took = timed(books, now)
        assert len(plan.offers) == offers
        seconds.append(took)
        return plan.offers

    for offer in cycle(0, agents):
        market.remove_offer(offer.number)
        market.put_filter(offer.framework, offer.role, offer.agent, offer.parcel, 3600)
    for offer in cycle(1, agents):
        # What a thousand rounds of declining would come to, in one filter that every framework shares.
        market.filters.add(market.seats.eager, offer.agent, market.offers[offer.number].bundle.lots, 3600)
        market.remove_offer(offer.number)
    cycle(2, 0)
    cycle(3, 0)
    loop = statistics.mean((before, loop_seconds()))
    return *(took / loop for took in seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main():
    lines = [
        "the first cycle, s",
        "after each has declined what it was offered, s",
        "after every framework has declined every agent, s",
        "the cycle after that, s",
        "peak memory, MB",
    ]
    cases = [(agents, with_quota) for agents in (AGENTS, AGENTS // 10) for with_quota in (False, True)]
    columns = [
        [*map(statistics.median, zip(*(alone(cycles, *case) for _ in range(TRIES)), strict=True))] for case in cases
    ]
    rows = [(line, *(f"{column[row]:.3g}" for column in columns)) for row, line in enumerate(lines)]
    header = ("", *(f"{agents:,}{', quota' * with_quota}" for agents, with_quota in cases))
    report(f"Offers to {FRAMEWORKS:,} frameworks, by agents. Must: 0.33 s, with quota 0.54 s, and 300 MB", header, rows)
    return columns[0][0] > 0.33 or columns[1][0] > 0.54 or max(column[-1] for column in columns) > 300


if __name__ == "__main__":
    sys.exit(main())
