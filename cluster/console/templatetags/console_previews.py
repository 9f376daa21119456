"""A preview, arranged for its panel."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from django import template
from django.utils import timezone

from allocation.foresight.previews import Effect, Shares
from allocation.standing import RoleStanding
from cluster.configuration.previews import Outlook
from cluster.configuration.trail import Change
from cluster.console.usage import Measure
from cluster.moments import time_at
from cluster.wording import rough

register = template.Library()
register.filter(time_at)

MOST_JOBS = 10
MOST_ROLES = 12
SCALES = (1, 5, 25, 50, 100)  # the percentages of the cluster that a column of bars may end at


class Effects(NamedTuple):
    kind: str
    title: str
    effects: list[Effect]

    @property
    def tasks(self) -> int:
        return sum(effect.tasks for effect in self.effects)

    @property
    def shown(self) -> list[Effect]:
        return sorted(self.effects, key=lambda effect: -effect.tasks)[:MOST_JOBS]

    @property
    def more(self) -> int:
        return max(0, len(self.effects) - MOST_JOBS)


class Shift(NamedTuple):
    """A share before and after. The widths are percentages of its bar."""

    title: str
    before: float
    after: float
    kept_width: float
    moved_width: float


@register.filter
def with_a_gap(changes: list[Change]) -> list[Change | None]:
    """Of many, the first three and the last, which says when rolling maintenance ends."""
    return [*changes[:3], None, changes[-1]] if len(changes) > 5 else [*changes]


@register.inclusion_tag("console/preview/outlook.html")
def outlook_parts(outlook: Outlook) -> dict[str, Any]:
    preview = outlook.preview
    evictions = Effects("eviction", "Evicted", outlook.evictions)
    fresh, again = _apart_from_restarts(outlook)
    starts, restarts = Effects("start", "Starts", fresh), Effects("other", "Starts over after its eviction", again)
    later = Effects("eviction", "Evicted later", [effect for effect in preview.evictions if effect.later])
    lists = [
        evictions,
        starts,
        restarts,
        later,
        Effects("start", "Starts later", [effect for effect in preview.starts if effect.later]),
        Effects("other", "Would have started, and now waits", list(preview.held_back)),
        Effects("other", "Would have been evicted, and now stays", list(preview.spared)),
    ]
    shares = outlook.shares
    largest = sorted(shares, key=lambda each: (each.role.count("/"), -_moved(each)))[:MOST_ROLES]
    shown = [each for each in shares if each in largest]
    scarce = dict.fromkeys(name for each in shown for name in (*each.before.scarce_shares, *each.after.scarce_shares))
    measures = [Measure(None), *map(Measure, scarce)]
    columns = [_shifts(shown, measure) for measure in measures]
    settles_in = preview.settled_at - timezone.now().timestamp()
    return {
        "is_complete": preview.is_complete,
        "starting": starts.tasks + restarts.tasks,
        "restarting": restarts.tasks,
        "evictions": evictions,
        "later": later,
        "settles_in": rough(round(settles_in)) if settles_in >= 1 else "",
        "lists": [each for each in lists if each.effects],
        "shares": list(zip(shown, zip(*columns, strict=True), strict=True)),
        "more_roles": len(shares) - len(shown),
    }


def _apart_from_restarts(outlook: Outlook) -> tuple[list[Effect], list[Effect]]:
    """A task that is evicted and starts elsewhere is no gain, and must not crowd out those that are."""
    evicted: Counter[int | None] = Counter()
    for effect in outlook.evictions:
        evicted[effect.job] += effect.tasks
    fresh, again = [], []
    for effect in outlook.starts:
        if tasks := min(effect.tasks, evicted[effect.job]):
            evicted[effect.job] -= tasks
            again.append(replace(effect, tasks=tasks))
        if tasks < effect.tasks:
            fresh.append(replace(effect, tasks=effect.tasks - tasks))
    return fresh, again


def _share(standing: RoleStanding, measure: Measure) -> float:
    return standing.scarce_shares.get(measure.resource, 0) if measure.resource else standing.dominant_share


def _moved(shares: Shares) -> float:
    measures = [Measure(None), *map(Measure, shares.after.scarce_shares)]
    return max(abs(_share(shares.after, each) - _share(shares.before, each)) for each in measures)


def _shifts(shares: list[Shares], measure: Measure) -> list[Shift]:
    pairs = [(_share(each.before, measure), _share(each.after, measure)) for each in shares]
    scale = next(end for end in SCALES if all(max(pair) * 100 <= end for pair in pairs)) / 10_000
    return [
        Shift(measure.title, before, after, min(before, after) / scale, abs(after - before) / scale)
        for before, after in pairs
    ]
