"""How frameworks stand, for people and metrics to read."""

from collections import Counter
from typing import NamedTuple

from allocation.books import Books


class SeatStanding(NamedTuple):
    """Of one framework in one role. Amounts are thousandths, and count what is revocable too."""

    framework: str
    role: str
    allocated: dict[str, int]
    offered: dict[str, int]
    allocations: int  # offers made since it subscribed to the role
    filters: int
    suppressed: bool


def seat_standings(books: Books, now: float) -> list[SeatStanding]:
    filters = Counter[int]()
    for seats, count in Counter(seats for seats, until in books.market.filters if until > now).items():
        while seats:
            filters[seats & -seats] += count
            seats &= seats - 1
    standings = []
    for seat in books.market.seats:
        offered = sum(offer.bundle.need + offer.bundle.revocable for offer in seat.offers)
        allocated = seat.account.used + seat.account.revocable - offered
        amounts = books.layout.unpack(allocated), books.layout.unpack(offered)
        is_suppressed = seat.role.name in seat.spec.suppressed
        standings.append(
            SeatStanding(seat.name, seat.role.name, *amounts, seat.count, filters[seat.seats], is_suppressed)
        )
    return sorted(standings, key=lambda standing: standing[:2])


def revocable_totals(books: Books) -> dict[str, int]:
    return books.layout.unpack(sum(agent.revocable for agent in books.agents.values()))
