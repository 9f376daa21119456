"""The map of every GPU. It is large, so agents and slices go as bare lists, and roles by their position."""

from collections import Counter
from collections.abc import Collection

from django.urls import reverse

from allocation.amounts import GPUS
from allocation.names import is_within, lineage
from cluster.console.devices import Host, Stock, by_model, stranded_because
from cluster.console.palette import NEUTRAL, Palette
from cluster.console.usage import tree_order
from cluster.console.wording import brief_amount

MOST_COLOURED = 12
MOST_LEGEND_ROLES = 24
OTHERS = "Other roles"  # no role's name has a space


def gpus(hosts: list[Host], root: str | None, *, with_links: bool) -> dict[str, object]:
    if not hosts:
        return {"empty": "No agent has such GPUs."}
    stock, palette = Stock("", hosts), Palette()
    held = stock.held_by_role
    drawn_as = _drawn_as(held, root)
    drawn: Counter[str] = Counter()
    for role, amount in held.items():
        drawn[drawn_as[role]] += amount
    colours = {role: position for position, role in enumerate(sorted(tree_order(drawn), key=OTHERS.__eq__))}
    holders = {role: position for position, role in enumerate(held)}
    largest = dict(drawn.most_common(MOST_LEGEND_ROLES))
    remarks = []
    if any(name not in (role, OTHERS) for role, name in drawn_as.items()):
        remarks.append("A role is drawn together with those below it.")
    if len(drawn) > len(largest):
        remarks.append(f"The legend has the {len(largest)} largest of {len(drawn):,} roles.")
    rooms = [("Free room", "free", stock.free), ("Stranded room", "stranded", stock.stranded)]
    return {
        "roles": [
            {
                "name": role,
                "colour": NEUTRAL if role == OTHERS else palette.colour(role),
                "note": brief_amount(GPUS, drawn[role]),
                "minor": role not in largest,
            }
            for role in colours
        ],
        "holders": [[role, colours[drawn_as[role]]] for role in holders],
        "rooms": [{"name": name, "colour": colour, "note": brief_amount(GPUS, room)} for name, colour, room in rooms],
        "models": [
            {
                "name": model.name,
                "summary": f"{model.gauge.text} allocated",
                "agents": [_agent(host, holders) for host in model.hosts],
            }
            for model in by_model(hosts)
        ],
        "agentUrl": reverse("console:agent", args=["NAME"]) if with_links else None,
        "remark": " ".join(remarks),
    }


def _agent(host: Host, holders: dict[str, int]) -> list[object]:
    slices = [[device, share, holders[role], job] for device, share, role, job in host.slices]
    stranded = [list(host.stranding.devices), stranded_because(host.stranding.lacks)] if host.stranded else []
    rest = [*(stranded or [[], ""]), sorted(host.withdrawn)] if host.withdrawn else stranded
    return [host.name, host.devices, host.state, slices, *rest]


def _drawn_as(roles: Collection[str], root: str | None) -> dict[str, str]:
    """Hundreds of colours say nothing, so roles fold into their ancestors until few enough are left."""
    inside = {role: lineage(role) for role in roles if root is None or is_within(role, root)}
    depth = max(map(len, inside.values()), default=0)
    while True:
        folded = {role: above[:depth][-1] for role, above in inside.items()}
        higher = {above[: depth - 1][-1] for above in inside.values()} if depth > 1 else set()
        if len(set(folded.values())) <= MOST_COLOURED or len(higher) < 2:
            return dict.fromkeys(roles, OTHERS) | folded
        depth -= 1
