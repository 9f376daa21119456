"""What roles hold beyond their guarantees, and how much of an idle guarantee is in others' hands."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from allocation.amounts import CPUS, GPUS, UNIT, describe_amount, in_reading_order
from cluster.console.usage import RoleUse


class Balance(NamedTuple):
    """Of one resource that a role's guarantee names."""

    borrowed: int = 0
    idle: int = 0  # of the guarantee
    lent: int = 0  # the part of that which others hold


class Remark(NamedTuple):
    kind: str
    text: str


def balances(uses: Mapping[str, RoleUse]) -> dict[str, dict[str, Balance]]:
    """By role and resource. Nobody borrows from one role in particular, so idle guarantees lend in proportion."""
    guaranteed = {resource for use in uses.values() for resource in use.spec.guarantee}
    lent = {resource: _part_lent(uses, resource) for resource in guaranteed}
    return {
        name: {resource: _balance(use, resource, lent[resource]) for resource in in_reading_order(use.spec.guarantee)}
        for name, use in uses.items()
    }


def _balance(use: RoleUse, resource: str, part_lent: float) -> Balance:
    above = use.standing.allocated.get(resource, 0) - use.spec.guarantee[resource]
    idle = max(-above, 0)
    step = UNIT // 10 if resource in (CPUS, GPUS) else UNIT
    return Balance(max(above, 0), idle, idle if part_lent == 1 else min(idle, round(idle * part_lent / step) * step))


def _part_lent(uses: Mapping[str, RoleUse], resource: str) -> float:
    """What is idle of all guarantees is lent as far as the free room falls short of it."""
    idle: Counter[str] = Counter()  # below each role, and below "" in the whole cluster
    covered: Counter[str] = Counter()
    held = total = 0
    for name, use in reversed(list(uses.items())):  # children first
        guarantee, own = use.spec.guarantee.get(resource, 0), use.standing.allocated.get(resource, 0)
        parent, total = name.rpartition("/")[0], use.totals.get(resource, 0)
        idle[parent] += max(guarantee - own, idle[name])
        covered[parent] += max(min(guarantee, own), covered[name])
        held += 0 if parent else own
    lent = min(idle[""] - (total - held), held - covered[""])
    return min(max(lent, 0) / idle[""], 1) if idle[""] else 0


def remarks_on(use: RoleUse, own: Mapping[str, Balance]) -> list[Remark]:
    def listed(part: str) -> str:
        return ", ".join(describe_amount(name, amount) for name in own if (amount := getattr(own[name], part)))

    at_limit = {name: most for name, most in use.spec.limit.items() if 0 < most <= use.standing.allocated.get(name, 0)}
    remarks = [
        Remark("limit", ", ".join(describe_amount(name, at_limit[name]) for name in in_reading_order(at_limit))),
        Remark("borrows", listed("borrowed")),
        Remark("lends", listed("lent")),
    ]
    return [remark for remark in remarks if remark.text]
