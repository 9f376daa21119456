"""Reading what a stream is to send next, and finding the streams that have something to send."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from cluster.cycles.models import Pool
from cluster.frameworks.ids import offer_id
from cluster.frameworks.models import Framework, InverseOffer, Notice, Offer, Rescission, Update
from cluster.frameworks.notices import event
from cluster.frameworks.offer_json import inverse_offers_json, offers_json
from cluster.mesos_json.loose import Json, wrapped

ROWS_A_READING = 500
FIRST_RETRY = 10
LONGEST_RETRY = 600
FAILED_OVER = "Framework failed over"


class Place(NamedTuple):
    """How far a stream has come."""

    framework: int
    digest: str
    offer: int = -1  # the highest number that it has sent
    inverse_offer: int = -1

    def has_passed(self, row: Rescission) -> bool:
        return row.number <= (self.inverse_offer if row.inverse else self.offer)


class News(NamedTuple):
    events: list[Json]
    place: Place
    has_more: bool = False
    is_last: bool = False


def read_news(place: Place) -> News:
    """What is sent only once is deleted here: if it cannot be sent, its stream has ended, and it is void anyway."""
    now = timezone.now()
    framework = Framework.objects.get(pk=place.framework)
    if framework.stream_digest != place.digest:
        farewell = FAILED_OVER if framework.stream_digest else framework.farewell
        return News([event("ERROR", {"message": farewell})] if farewell else [], place, is_last=True)
    rescissions = list(framework.rescissions.order_by("id")[:ROWS_A_READING])
    notices = list(framework.notices.all()[:ROWS_A_READING])
    updates = list(_due(now).filter(framework=framework)[:ROWS_A_READING])
    offers = list(framework.offers.filter(number__gt=place.offer).select_related("agent")[:ROWS_A_READING])
    inverse = list(framework.inverse_offers.filter(number__gt=place.inverse_offer, refused_until=None)[:ROWS_A_READING])
    if (rescissions or notices or updates) and not _note_sent(place, rescissions, notices, updates, now):
        return News([], place, has_more=True)

    # A task's end comes before the offer of its room, and before the news that its agent is lost.
    events = [event("UPDATE" if one.task_id else "UPDATE_OPERATION_STATUS", {"status": one.status}) for one in updates]
    events += [notice.event for notice in notices]
    events += [_rescission(row) for row in rescissions if place.has_passed(row)]
    if offers:
        events.append(event("OFFERS", {"offers": offers_json(framework, offers)}))
        place = place._replace(offer=offers[-1].number)
    if inverse:
        events.append(event("INVERSE_OFFERS", {"inverse_offers": inverse_offers_json(framework, inverse)}))
        place = place._replace(inverse_offer=inverse[-1].number)
    is_full = ROWS_A_READING in map(len, (rescissions, notices, updates, offers, inverse))
    return News(events, place, has_more=is_full or any(not update.uuid for update in updates))


def _due(now: datetime) -> QuerySet[Update]:
    return Update.objects.filter(~Exists(Update.objects.filter(task=OuterRef("task"), id__lt=OuterRef("id")))).filter(
        due_at__lte=now
    )


def _rescission(row: Rescission) -> Json:
    id = wrapped(offer_id(row.number))
    return (
        event("RESCIND_INVERSE_OFFER", {"inverse_offer_id": id}) if row.inverse else event("RESCIND", {"offer_id": id})
    )


@transaction.atomic
def _note_sent(
    place: Place, rescissions: list[Rescission], notices: list[Notice], updates: list[Update], now: datetime
) -> bool:
    """False if another stream has taken over since they were read."""
    own = Framework.objects.select_for_update(no_key=True).filter(pk=place.framework, stream_digest=place.digest)
    if not own.values_list("pk"):
        return False
    Rescission.objects.filter(id__in=[row.pk for row in rescissions]).delete()
    Notice.objects.filter(id__in=[row.pk for row in notices]).delete()
    Update.objects.filter(id__in=[update.pk for update in updates if not update.uuid]).delete()
    alike = defaultdict(list)
    for update in updates:
        alike[update.times_sent].append(update.pk)
    for times, ids in alike.items():
        wait = timedelta(seconds=min(FIRST_RETRY * 2 ** min(times, 16), LONGEST_RETRY))
        Update.objects.filter(id__in=ids).update(due_at=now + wait, times_sent=times + 1)
    return True


class Lookout:
    """For updates that are due again, and for the wake-ups that never came."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def frameworks_with_news(self) -> set[int]:
        due = _due(timezone.now()).filter(framework__in=Framework.objects.filter(connected=True))
        sources: list[QuerySet[Update | Notice | Rescission | Offer | InverseOffer]] = [due, Notice.objects.all()]
        found: set[int] = set()
        revisions = dict(Pool.objects.values_list("name", "revision"))
        for pool, revision in revisions.items():
            if revision != (seen := self._seen.get(pool, -1)):
                since = seen if seen < revision else -1  # a restored backup goes back
                found.update(Framework.objects.filter(pool=pool, revision__gt=since).values_list("id", flat=True))
                sources += [
                    Offer.objects.filter(pool=pool, revision__gt=since),
                    InverseOffer.objects.filter(revision__gt=since),
                    Rescission.objects.all(),
                ]
        for rows in sources:
            found.update(rows.order_by().values_list("framework", flat=True).distinct())
        self._seen = revisions
        return found
