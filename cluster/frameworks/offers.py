"""What becomes of an offer once it has been made. Call everything here inside `change()`, with its revision."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from allocation.parcels import Parcel
from cluster.batches import batches
from cluster.cycles.wakeups import wake_frameworks
from cluster.frameworks.models import Filter, Framework, InverseOffer, Offer, Rescission

DEFAULT_REFUSAL = 5.0
SHORTEST_REFUSAL = 1.0
LONGEST_REFUSAL = 365 * 86_400.0


def refusal_seconds(asked: float | None) -> float:
    """Mesos's reading of `refuse_seconds`."""
    if asked is None or not asked >= 0:
        return DEFAULT_REFUSAL
    return asked and min(max(asked, SHORTEST_REFUSAL), LONGEST_REFUSAL)


def take(framework: Framework, numbers: Collection[int]) -> list[Offer]:
    """Ends those of these offers that are its own and open, and returns them. What is not launched is free again."""
    taken: list[Offer] = []
    for some in batches(sorted(set(numbers))):
        offers = framework.offers.filter(number__in=some)
        taken += offers.filter(agent__reachable=True).select_related("agent")
        offers.delete()
    return taken


def refuse(leftovers: Iterable[tuple[Offer, Parcel]], seconds: float, revision: int, now: datetime) -> None:
    """Makes a filter of what is left of each offer."""
    until = now + timedelta(seconds=seconds)
    Filter.objects.bulk_create(
        filter_of(offer, left.to_json(), until, revision) for offer, left in leftovers if left and seconds
    )


def filter_of(offer: Offer, parcel: object, until: datetime, revision: int) -> Filter:
    seat = {"framework_id": offer.framework_id, "role_name": offer.role_name}
    return Filter(**seat, agent_id=offer.agent_id, parcel=parcel, until=until, revision=revision)


def decline(framework: Framework, numbers: Collection[int], seconds: float, revision: int, now: datetime) -> None:
    """Cycles follow changes at once, so without the shortest refusal the same offer would go back and forth unpaced."""
    leftovers = [(offer, Parcel.from_json(offer.parcel)) for offer in take(framework, numbers)]
    refuse(leftovers, max(seconds, SHORTEST_REFUSAL), revision, now)


def suppress(framework: Framework, roles: Collection[str], revision: int) -> None:
    _set_suppressed(framework, {*framework.suppressed, *roles}, revision)


def revive(framework: Framework, roles: Collection[str], revision: int, now: datetime) -> None:
    framework.filters.filter(role_name__in=roles).delete()
    framework.inverse_offers.filter(refused_until__gt=now).update(refused_until=now, revision=revision)
    _set_suppressed(framework, set(framework.suppressed).difference(roles), revision)


def answer_inverse(
    framework: Framework,
    numbers: Collection[int],
    answer: InverseOffer.Answer,
    seconds: float,
    revision: int,
    now: datetime,
) -> None:
    until = now + timedelta(seconds=max(seconds, SHORTEST_REFUSAL))
    for some in batches(sorted(set(numbers))):
        still_open = framework.inverse_offers.filter(number__in=some, refused_until=None)
        still_open.update(answer=answer, refused_until=until, changed_at=now, revision=revision)


def rescind(offers: QuerySet[Offer]) -> list[int]:
    """Returns their numbers."""
    rows = list(offers.order_by().values_list("framework_id", "number"))
    offers.delete()
    tell_of_rescissions(rows)
    return [number for _, number in rows]


def tell_of_rescissions(offers: Collection[tuple[int, int]], *, inverse: bool = False) -> None:
    """Each is a framework's row and an offer's number."""
    Rescission.objects.bulk_create(Rescission(framework_id=id, number=number, inverse=inverse) for id, number in offers)
    wake_frameworks(id for id, _ in offers)


def withdraw_all(framework: Framework, revision: int, now: datetime) -> None:
    """Its stream has ended or been replaced. The next one starts with no offers and no filters, and is asked anew."""
    for rows in (framework.offers, framework.filters, framework.rescissions):
        rows.all().delete()
    standing = framework.inverse_offers.filter(Q(refused_until=None) | Q(refused_until__gt=now))
    standing.update(refused_until=now, revision=revision)
    Framework.objects.filter(pk=framework.pk).update(revision=revision)


def _set_suppressed(framework: Framework, roles: set[str], revision: int) -> None:
    framework.suppressed, framework.revision = sorted(roles), revision
    framework.save(update_fields=["suppressed", "revision"])
