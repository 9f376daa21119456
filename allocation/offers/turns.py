"""The order in which frameworks are offered an agent while no job waits: by share, then offers had, then name."""

from bisect import insort
from functools import cache
from typing import Any

from allocation.books import Books
from allocation.books.seats import Branch, Seat, SeatSet
from allocation.shares import measure_for, share

_Entry = tuple[float, int, str, Any]


class Turns:
    """Siblings are ranked when they are first walked, and stay so until they are told of a change."""

    def __init__(self, books: Books) -> None:
        self._root = books.market.seats.root
        measure = measure_for(books, None, beyond=books.fleet.revocable)
        # Agents are of few kinds and are mostly offered whole, so many come to hold the same.
        self._share = cache(lambda held, weight: share(held, measure, weight))
        self._ranked: dict[Branch, list[_Entry]] = {}
        self._entries: dict[Branch, _Entry] = {}

    def first(self, among: SeatSet) -> Seat:
        """Of seats, of which there must be some."""
        branch: Any = self._root
        while branch.children:
            for entry in self._ranked.get(branch) or self._rank(branch):
                if entry[3].seats & among:
                    branch = entry[3]
                    break
        seat: Seat = branch
        return seat

    def served(self, seat: Seat) -> None:
        entries = self._entries
        for branch in seat.lineage:
            if (entry := entries.get(branch)) and branch.parent:
                ranked = self._ranked[branch.parent]
                ranked.remove(entry)
                entries[branch] = entry = self._entry(branch)
                insort(ranked, entry)

    def _rank(self, parent: Branch) -> list[_Entry]:
        children = parent.children.values()
        if len(children) == 1:
            ranked: list[_Entry] = [(0, 0, "", child) for child in children]
        else:
            self._entries.update((child, self._entry(child)) for child in children)
            ranked = sorted(self._entries[child] for child in children)
        self._ranked[parent] = ranked
        return ranked

    def _entry(self, branch: Branch) -> _Entry:
        account = branch.account
        held = account.used + account.revocable if account.revocable else account.used
        return self._share(held, account.weight), branch.count, branch.name, branch
