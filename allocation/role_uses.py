"""What counts toward each role's quota, for people and metrics to read."""

from collections import Counter
from typing import NamedTuple

from allocation.books import Books
from allocation.books.roles import Role
from allocation.shares import measure_for, share


class RoleUse(NamedTuple):
    """Of a role's whole subtree. Amounts are thousandths."""

    allocated: dict[str, int]
    offered: dict[str, int]
    held: dict[str, int]  # those two together
    reserved: dict[str, int]  # now, used or not
    consumed: dict[str, int]  # allocated, or reserved and not in use
    held_share: float  # dominant, and divided by the weight


def role_uses(books: Books, now: float) -> dict[str, RoleUse]:
    books.prepare(now)
    unpack, offered, measure = books.layout.unpack, books.market.offered(), measure_for(books, None)
    reserved, reserved_on_offer = Counter[Role](), Counter[Role]()
    for role in books.roles:
        reserved.update(dict.fromkeys(role.lineage, sum(agent.reserved[role] for agent in role.reserved_on)))
    for offer in books.market.offers.values():
        for owner, amounts in offer.bundle.inside:
            reserved_on_offer.update(dict.fromkeys(owner.lineage, amounts))
    return {
        role.name: RoleUse(
            unpack(role.held - offered[role]),
            unpack(offered[role]),
            unpack(role.held),
            unpack(reserved[role]),
            unpack(role.held - offered[role] + role.idle + reserved_on_offer[role]),
            share(role.held, measure, role.weight),
        )
        for role in books.roles
    }
