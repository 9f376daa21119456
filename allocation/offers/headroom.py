"""How much quota lets a role be offered. A framework's tasks are not preemptible, so rule 13 binds its offers."""

from allocation.books import Books
from allocation.books.roles import Role
from allocation.promises import promised_below, promised_to
from allocation.vectors import FIELD, WIDTH, Vector, greatest, less


class Headroom:
    """For one cycle."""

    def __init__(self, books: Books) -> None:
        self._books, self._root = books, books.roles.root
        self.everything: Vector = sum(FIELD >> 2 << WIDTH * field for field in range(len(books.layout.shifts) + 1))
        self._promised: dict[Role, Vector] = {}  # to each top-level role
        self._all_promised: Vector = 0
        self._firm = -1  # as it stood when they were worked out

    def shortfall(self, role: Role) -> Vector:
        """The most that a guarantee over the role still owes it."""
        short = 0
        for above in role.guaranteed:
            others = _owed_to_others(above, role) if above.most_promised else 0
            owed = less(above.guarantee, above.used + above.idle + others & above.guarantee_mask)
            short = greatest(short, owed) if short else owed
        return short

    def surplus(self) -> Vector:
        """What can be given away for good with every guarantee and reservation still possible."""
        root = self._root
        if not root.most_promised:
            return self.everything
        if self._firm != root.firm:
            self._promised = {top: promised_to(top) for top in root.children.values()}
            self._all_promised, self._firm = sum(self._promised.values()), root.firm
        return less(self._books.fleet.available, root.firm + self._all_promised)

    def rooms(self, role: Role) -> dict[Role, Vector]:
        """What is left under each limit over the role, beside the guarantees of others under that limit."""
        return {above: self._room(above, role) for above in role.limited}

    def note_offer(self, role: Role, need: Vector) -> None:
        """Spares `surplus` a look at every role."""
        top = role.lineage[0]
        if self._firm + need == self._root.firm and top in self._promised:
            before, self._promised[top] = self._promised[top], promised_to(top)
            self._all_promised += self._promised[top] - before
            self._firm += need

    def _room(self, above: Role, role: Role) -> Vector:
        taken = above.used + above.idle
        if above.leaving:
            taken += less(above.leaving, above.kept)
        if above.most_promised:
            promised = sum(promised_below(inner, role) for inner in role.lineage[len(above.lineage) - 1 :])
            taken = greatest(taken, above.firm + promised)
        return less(above.limit, taken & above.limit_mask) | self.everything & ~above.limit_mask


def _owed_to_others(above: Role, role: Role) -> Vector:
    """Of a guarantee, the part that the guarantees of other roles under it still claim."""
    inner = role.lineage[len(above.lineage) - 1 :]
    return sum(_owed(child) for parent in inner for child in parent.children.values() if child not in inner)


def _owed(role: Role) -> Vector:
    below = sum(map(_owed, role.children.values())) if role.most_promised else 0
    return greatest(less(role.guarantee, role.used + role.idle), below)
