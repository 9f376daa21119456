"""Shares, and the usage history that may count in them (rules 5 to 10)."""

from allocation.amounts import PORTS
from allocation.books.ledger import Ledger
from allocation.books.roles import Account, History, Kind
from allocation.vectors import FIELD, Vector

Measure = tuple[tuple[int, int], ...]
"""The shift and cluster total of each resource that counts."""


def measure_for(books: Ledger, kind: Kind, beyond: Vector = 0) -> Measure:
    """One scarce resource alone, or all that are not scarce. Ports are ranges, and have no share."""
    return tuple(
        (shift, total)
        for name, shift in books.layout.shifts.items()
        if (name == kind if kind else name not in books.policy.scarce and name != PORTS)
        and (total := books.totals + beyond >> shift & FIELD)
    )


def share(held: Vector, measure: Measure, weight: tuple[int, int] = (1, 1)) -> float:
    """Each quotient is of whole numbers and rounded once, so shares that are equal compare as equal."""
    numerator, denominator = weight
    largest = 0.0
    for shift, total in measure:
        fraction = (held >> shift & FIELD) * denominator / (total * numerator)
        if fraction > largest:
            largest = fraction
    return largest


def age_history(books: Ledger, now: float) -> None:
    """Before a cycle."""
    half_life = books.policy.half_life
    if not half_life and books.roles.root.history is None:
        return
    for account in books.roles.accounts():
        if not half_life:
            account.history, account.past = None, 0
        elif account.history:
            average = _average(account.history, now, half_life)
            account.past = books.layout.pack({name: round(amount) for name, amount in average.items()})
    books.roles.root.history = History(now, {}, {}) if half_life else None


def record_history(books: Ledger, now: float) -> None:
    """After a cycle: what is held now is taken to be held until the next."""
    if books.policy.half_life:
        for account in books.roles.accounts():
            _record(account, books.layout.unpack(account.used), now, books.policy.half_life)


def _record(account: Account, held: dict[str, int], now: float, half_life: float) -> None:
    history = account.history
    if held != (history.held if history else {}):
        account.history = History(now, held, _average(history, now, half_life) if history else {})
    elif not held and history and not account.past and now - history.since > half_life:
        account.history = None


def _average(history: History, now: float, half_life: float) -> dict[str, float]:
    weight = 0.5 ** (max(now - history.since, 0) / half_life)
    return {
        name: history.average.get(name, 0) * weight + history.held.get(name, 0) * (1 - weight)
        for name in sorted({*history.average, *history.held})
    }
