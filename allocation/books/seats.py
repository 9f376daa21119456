"""Frameworks in their roles, as a tree that counts the offers made to each branch."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import TYPE_CHECKING

from allocation.books.roles import Account, Owner, Role
from allocation.specs import FrameworkSpec

if TYPE_CHECKING:
    from allocation.books.offers import Offer

SeatSet = int
"""A bit for each seat."""

OWN = "."  # the branch of a role's own frameworks, beside the roles below it


class Branch:
    """It exists while some framework is subscribed at or below it."""

    __slots__ = ("account", "children", "count", "name", "parent", "seats")

    def __init__(self, name: str, account: Account, parent: Branch | None) -> None:
        self.name, self.account, self.parent = name, account, parent
        self.children: dict[str, Branch] = {}
        self.count = 0
        self.seats: SeatSet = 0
        if parent:
            parent.children[name] = self

    def walk(self) -> Iterator[Branch]:
        yield self
        for child in self.children.values():
            yield from child.walk()


class Seat(Branch):
    """One framework in one role."""

    __slots__ = ("accounts", "lineage", "offers", "role", "spec")

    def __init__(self, spec: FrameworkSpec, role: Role, root: Role, parent: Branch, bit: SeatSet) -> None:
        name = owner_name(spec.id)
        super().__init__(spec.id, role.owners.setdefault(name, Owner(name)), parent)
        self.spec, self.role = spec, role
        self.accounts: tuple[Account, ...] = (self.account, role.own, *role.lineage, root)
        self.offers: dict[Offer, None] = {}
        self.lineage: list[Branch] = [self]  # upward, with the root
        while above := self.lineage[-1].parent:
            self.lineage.append(above)
        for branch in self.lineage:
            branch.seats |= bit


def owner_name(framework: str) -> str:
    """No user's name has a space in it."""
    return f"framework {framework}"


class Seating:
    def __init__(self, root: Role) -> None:
        self._root_role = root
        self.root = Branch("", root, None)
        self.by_framework: dict[str, dict[str, Seat]] = {}
        self.eager: SeatSet = 0  # connected, and not suppressed
        self.take_gpus: SeatSet = 0
        self.take_revocable: SeatSet = 0
        self._spare_bits: list[SeatSet] = []

    def __iter__(self) -> Iterator[Seat]:
        return (seat for seats in self.by_framework.values() for seat in seats.values())

    def find(self, framework: str, role: str) -> Seat | None:
        return self.by_framework.get(framework, {}).get(role)

    def put(self, spec: FrameworkSpec, role: Role) -> None:
        seats = self.by_framework.setdefault(spec.id, {})
        if role.name not in seats:
            bit = heappop(self._spare_bits) if self._spare_bits else 1 << self.root.seats.bit_length()
            seats[role.name] = Seat(spec, role, self._root_role, self._own_branch(role), bit)
            role.seats += 1
        seat = seats[role.name]
        seat.spec, bit = spec, seat.seats
        self.eager = self.eager & ~bit | bit * (spec.connected and role.name not in spec.suppressed)
        self.take_gpus = self.take_gpus & ~bit | bit * spec.takes_gpus
        self.take_revocable = self.take_revocable & ~bit | bit * spec.takes_revocable

    def remove(self, seat: Seat) -> None:
        bit, seats = seat.seats, self.by_framework[seat.name]
        del seats[seat.role.name]
        if not seats:
            del self.by_framework[seat.name]
        seat.role.seats -= 1
        self.eager &= ~bit
        heappush(self._spare_bits, bit)
        for branch in seat.lineage:
            branch.seats ^= bit
            if branch.parent and not branch.seats:
                del branch.parent.children[branch.name]

    def _own_branch(self, role: Role) -> Branch:
        branch = self.root
        for above in role.lineage:
            if branch.children.keys() == {OWN}:  # its frameworks stood for the whole role until this child came
                branch.children[OWN].count = branch.count
            name = above.name.rpartition("/")[2]
            branch = branch.children.get(name) or Branch(name, above, branch)
        return branch.children.get(OWN) or Branch(OWN, role.own, branch)
