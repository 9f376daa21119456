"""Who holds what within a role: its people and its frameworks, who take turns in it by their shares."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from allocation.books import Books
from allocation.books.work import KEPT
from allocation.vectors import Vector
from cluster.frameworks.models import Framework


class OwnerUse(NamedTuple):
    name: str  # a username, or a framework's id
    is_framework: bool
    allocated: dict[str, int]
    share: float  # the largest, of any resource, of what the role holds
    running: int
    waiting: int
    framework: Framework | None = None


@dataclass
class _Tally:
    held: Vector = 0
    tasks: Counter[str] = field(default_factory=Counter)


def owner_uses(books: Books, role_name: str) -> list[OwnerUse]:
    """In the role's whole subtree, the largest first."""
    role = books.roles.by_name[role_name]
    kept = Counter(run.group for run in books.claims if run.state is KEPT)
    tallies: defaultdict[tuple[str, bool], _Tally] = defaultdict(_Tally)
    for job in (job for below in books.roles if below.is_within(role) for job in below.jobs):
        spec = job.spec
        tally = tallies[(spec.launch.framework, True) if spec.launch else (spec.owner, False)]
        for group in job.groups:
            running = len(group.runs) - kept[group]
            tally.held += group.shape.need * running
            tally.tasks["running"] += running
            tally.tasks["waiting"] += len(group.waiting) + kept[group]
    whole = books.layout.unpack(sum(tally.held for tally in tallies.values()))
    uses = []
    for (name, is_framework), tally in tallies.items():
        held = books.layout.unpack(tally.held)
        part = max((amount / whole[resource] for resource, amount in held.items() if amount), default=0)
        uses.append(OwnerUse(name, is_framework, held, part, tally.tasks["running"], tally.tasks["waiting"]))
    return sorted(uses, key=lambda use: (-use.share, -use.waiting, use.name))


def with_frameworks(uses: list[OwnerUse]) -> list[OwnerUse]:
    ids = [use.name for use in uses if use.is_framework]
    frameworks = {row.mesos_id: row for row in Framework.objects.filter(mesos_id__in=ids).only("mesos_id", "name")}
    return [use._replace(framework=frameworks.get(use.name)) if use.is_framework else use for use in uses]
