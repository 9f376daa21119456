"""Picking agents by name, by a pattern such as `gpu-*`, or by their attributes."""

import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import filter as matching

from allocation.attributes import AGENT
from allocation.constraints import Constraint
from allocation.errors import BadInput, quoted, suggestion
from cluster.fleet.models import Agent

MOST_PATTERNS = 100


def patterns_in(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def pick_agents(patterns: Sequence[str], constraints: Sequence[Constraint] = ()) -> list[str]:
    """Those that match any pattern, if there are some, and every constraint; node-2 before node-10."""
    if not patterns and not constraints:
        raise BadInput("name some agents, a pattern such as gpu-* or an attribute; * is every agent", field="agents")
    known = set(Agent.objects.values_list("name", flat=True))
    names = named_by(patterns, known) if patterns else known
    if constraints:
        agents = Agent.objects.values_list("name", "attributes")
        names &= {name for name, own in agents if all(each.holds(own | {AGENT: name}) for each in constraints)}
        if not names:
            raise BadInput(f"no agent{' of those' if patterns else ''} has such attributes", field="constraints")
    return sorted(names, key=_in_counting_order)


def named_by(patterns: Iterable[str], known: Collection[str]) -> set[str]:
    """An agent's own name means only that agent, whatever signs it has. One that matches nothing is a slip."""
    names = set(patterns)
    if len(wild := sorted(name for name in names if name not in known)) > MOST_PATTERNS:
        raise BadInput(
            f"more than {MOST_PATTERNS} of these are no agent's name, such as {quoted(wild[0])}", field="agents"
        )
    names.difference_update(wild)
    for pattern in wild:
        if not (matches := matching(known, pattern)):
            missing = "no agent matches" if set(pattern) & set("*?[") else "there is no agent"
            raise BadInput(f"{missing} {quoted(pattern)}{suggestion(pattern, known)}", field="agents")
        names.update(matches)
    return names


def _in_counting_order(name: str) -> tuple[str, str]:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name
