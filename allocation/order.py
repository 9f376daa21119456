"""Whose turn it is (rules 5 to 9)."""

from collections.abc import Callable
from enum import IntEnum, auto
from heapq import heapify, heappop, heapreplace
from typing import Any

from allocation.books import Books
from allocation.books.roles import Account, Kind, Role
from allocation.books.work import Group
from allocation.shares import Measure, measure_for, share
from allocation.vectors import FIELD, GUARD

_Entry = tuple[Any, ...]


class Tier(IntEnum):
    """Rule 4."""

    RESERVED = auto()
    OWED = auto()
    FAIR_SHARE = auto()


class _Node:
    """A branch of the role tree, with a heap of its children; or one owner's groups, from `next` on."""

    __slots__ = ("account", "groups", "heap", "measure", "next", "parent", "role", "scale")

    def __init__(self, account: Account, parent: "_Node | None", measure: Measure, role: Role) -> None:
        self.account, self.parent, self.role = account, parent, role
        numerator, self.scale = account.weight
        self.measure = measure if numerator == 1 else [(shift, total * numerator) for shift, total in measure]
        self.heap: list[_Entry] | None = None
        self.groups: list[Group] | None = None
        self.next = 0

    def entry(self) -> _Entry:
        account = self.account
        used, held = account.weighed if account.past or account.scraps else account.used, 0.0
        for shift, scaled_total in self.measure:  # `share`, with the weight multiplied in beforehand
            if (fraction := (used >> shift & FIELD) * self.scale / scaled_total) > held:
                held = fraction
        if self.groups is None:
            return held, account.turn, account.name, self
        order = self.groups[self.next].order
        return order[0], held, account.turn, order, self


class Line:
    """The waiting groups of one kind, in fair order. A branch is opened only when its turn comes.

    A group that `is_wanted` turns down is passed over for good.
    """

    def __init__(self, books: Books, kind: Kind, is_wanted: Callable[[Group], bool]) -> None:
        self._books, self._kind, self._is_wanted = books, kind, is_wanted
        self.measure = measure_for(books, kind)
        self._spent: set[Account] = set()  # branches with nobody wanted, which a new order need not open again
        self.measured = sum(FIELD << shift for shift, _ in self.measure)
        self.reorder()

    def reorder(self) -> None:
        """After shares have changed other than by starting the first group's tasks."""
        root, available = self._books.roles.root, self._books.fleet.available
        self._parents_measure = self.measure
        self._unsaturated = self._nearly_all = 0
        if self._kind is None:  # rule 7; in a scarce resource's line it would leave nothing to compare
            self._parents_measure = tuple(
                (shift, total)
                for shift, total in self.measure
                if root.used >> shift & FIELD < available >> shift & FIELD
            )
            self._unsaturated = sum(FIELD << shift for shift, _ in self._parents_measure)
            self._nearly_all = (available & self._unsaturated) - sum(1 << shift for shift, _ in self._parents_measure)
        self._root = self._first = _Node(root, None, (), root)

    def first(self) -> Group | None:
        node = self._root
        while True:
            heap = node.heap
            if heap is None:
                heap = node.heap = self._open(node)
            if not heap:
                if node.parent is None:
                    return None
                self._spent.add(node.account)
                node = node.parent
                heappop(node.heap or [])
                continue
            child = heap[0][-1]
            if child.groups is None:
                node = child
            elif self._is_wanted(group := child.groups[child.next]):
                self._first = child
                first: Group = group
                return first
            elif self._advance(child):
                heapreplace(heap, child.entry())
            else:
                heappop(heap)

    def place_of(self, role: Role, owner: Account, priority: int = 0) -> _Entry:
        """Where an owner would stand, the lower the sooner, for comparing those who have no group in line."""
        branches = [(above, self._parents_measure if above.children else self.measure, 0) for above in role.lineage]
        return tuple(
            (-rank, share(account.weighed, measure, account.weight), account.turn, account.name)
            for account, measure, rank in (*branches, (role.own, self.measure, 0), (owner, self.measure, priority))
        )

    def served(self) -> None:
        """The first group has started something."""
        if (left := self._nearly_all - (self._root.account.used & self._unsaturated)) < 0 or left & GUARD:
            self.reorder()
            return
        node = self._first
        while parent := node.parent:
            heap = parent.heap
            if heap and len(heap) > 1:
                heapreplace(heap, node.entry())
            node = parent

    def _advance(self, node: _Node) -> bool:
        groups = node.groups or []
        for position in range(node.next + 1, len(groups)):
            if self._is_wanted(groups[position]):
                node.next = position
                return True
        return False

    def _open(self, node: _Node) -> list[_Entry]:
        role, kind = node.role, self._kind
        children = []
        if role.children and node.account is role:
            for child in role.children.values():
                if child.queued[kind] and child not in self._spent:
                    children.append(
                        _Node(child, node, self._parents_measure if child.children else self.measure, child)
                    )
            if role.asks:
                children.append(_Node(role.own, node, self.measure, role))
        else:
            for owner in role.owners.values():
                if groups := owner.queues.get(kind):
                    children.append(_Node(owner, node, self.measure, role))
                    children[-1].groups = groups
        heap = [child.entry() for child in children]
        heapify(heap)
        return heap
