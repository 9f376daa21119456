"""What frameworks stand on when an agent's reservations change: their offers go, and their tasks keep their room."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from allocation.amounts import PORTS
from allocation.errors import BadInput
from allocation.parcels import Origin, Parcel
from allocation.ranges import Ranges, common, joined, without
from cluster.batches import batches
from cluster.fleet.models import ReservedSlots
from cluster.frameworks import offers
from cluster.frameworks.models import FrameworkTask, Offer
from cluster.frameworks.models.tasks import LIVE
from cluster.lookups import some_of


class Conflict(BadInput):
    """The request is well formed, and the cluster as it stands cannot meet it."""


class _Use(NamedTuple):
    task: str
    agent: int
    origin: Origin
    amounts: dict[str, int]
    ports: Ranges


class _Reserved(NamedTuple):
    amounts: Counter[tuple[int, Origin, str]]
    ports: dict[tuple[int, Origin], Ranges]


def slots_in_force() -> QuerySet[ReservedSlots]:
    now = timezone.now()
    return ReservedSlots.objects.exclude(reservation__start__gt=now).exclude(reservation__end__lte=now)


def rescind_offers_on(agent_ids: Collection[int]) -> None:
    """Even for a reservation that is still to come: a task from an older offer could be in its way for good."""
    for ids in batches(agent_ids):
        offers.rescind(Offer.objects.filter(agent__in=ids))


@contextmanager
def rearranging(agent_ids: Collection[int], *, rescind: bool = True) -> Iterator[None]:
    """Refuses, at its end, a change that has taken from frameworks' tasks what they use. Use it in a transaction."""
    uses = list(_uses(agent_ids))
    used_agents = {use.agent for use in uses}
    before = _reserved(used_agents)
    yield
    if stranded := _stranded(uses, before, _reserved(used_agents)):
        raise Conflict(f"frameworks' tasks are running on the reservation ({some_of(stranded)}); stop them first")
    if rescind:
        rescind_offers_on(agent_ids)


def _uses(agent_ids: Collection[int]) -> Iterator[_Use]:
    for ids in batches(agent_ids):
        tasks = FrameworkTask.objects.filter(state__in=LIVE, agent_number__in=ids, job__ended_at=None).order_by("pk")
        for job, agent, parcel in tasks.values_list("pk", "agent_number", "parcel"):
            for origin, part in Parcel.from_json(parcel).parts.items():
                if origin.role:
                    yield _Use(f"job {job}", agent, origin, part.countable(), part.ranges.get(PORTS, ()))


def _reserved(agent_ids: Collection[int]) -> _Reserved:
    reserved = _Reserved(Counter(), {})
    columns = (f"reservation__{name}" for name in ("role__name", "mark", "amounts", "ports"))
    rows = slots_in_force().values_list("agent", "count", *columns)
    for ids in batches(agent_ids):
        for agent, count, role, mark, amounts, ports in rows.filter(agent__in=ids):
            place = agent, Origin(role, mark)
            reserved.amounts.update({(*place, name): amount * count for name, amount in amounts.items()})
            reserved.ports[place] = joined([*reserved.ports.get(place, ()), *map(tuple, ports)])
    return reserved


def _stranded(uses: list[_Use], before: _Reserved, after: _Reserved) -> list[str]:
    """A reservation that had lapsed under a task already is not held against this change."""
    used: Counter[tuple[int, Origin, str]] = Counter()
    for use in uses:
        used.update({(use.agent, use.origin, name): amount for name, amount in use.amounts.items()})
    short = {key for key, amount in used.items() if after.amounts[key] < min(amount, before.amounts[key])}

    def loses(use: _Use) -> bool:
        place = use.agent, use.origin
        lost_ports = without(before.ports.get(place, ()), after.ports.get(place, ()))
        return bool(common(use.ports, lost_ports)) or any((*place, name) in short for name in use.amounts)

    return list(dict.fromkeys(use.task for use in uses if loses(use)))
