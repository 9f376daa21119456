"""Reading what a stream is to send next, and finding the streams that have something to send."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from cluster.cycles.models import Pool
from cluster.frameworks.expendable import expendable_transaction
from cluster.frameworks.ids import offer_id
from cluster.frameworks.models import Framework, InverseOffer, Notice, Offer, Rescission, Update
from cluster.frameworks.notices import event
from cluster.frameworks.offer_json import inverse_offers_json, offers_json
from cluster.mesos_json.loose import Json, wrapped

ROWS_A_READING = 500
FIRST_RETRY = 10
LONGEST_RETRY = 600
FAILED_OVER = "Framework failed over"

# Plain SQL, since a stream reads after every acknowledgement, and the ORM takes ten times as long as the database.
_GLANCE = f"""
    SELECT one.*,
        EXISTS (SELECT 1 FROM {Rescission._meta.db_table} WHERE framework_id = one.id) AS has_rescissions,
        EXISTS (SELECT 1 FROM {Notice._meta.db_table} WHERE framework_id = one.id) AS has_notices,
        EXISTS (SELECT 1 FROM {Offer._meta.db_table} WHERE framework_id = one.id AND number > %s) AS has_offers,
        EXISTS (SELECT 1 FROM {InverseOffer._meta.db_table} WHERE framework_id = one.id AND number > %s)
            AS has_inverse_offers
    FROM {Framework._meta.db_table} one WHERE one.id = %s
"""
_IS_DUE = f"""
    due.due_at <= %s AND NOT EXISTS (SELECT 1 FROM {Update._meta.db_table} WHERE task_id = due.task_id AND id < due.id)
"""
_DUE_UPDATES = f"""
    SELECT * FROM {Update._meta.db_table} due WHERE framework_id = %s AND {_IS_DUE} ORDER BY id LIMIT {ROWS_A_READING}
"""
_WAITING = f"""
    SELECT id FROM {Framework._meta.db_table} one
    WHERE connected AND EXISTS (SELECT 1 FROM {Update._meta.db_table} due WHERE framework_id = one.id AND {_IS_DUE})
    UNION SELECT framework_id FROM {Notice._meta.db_table}
    UNION SELECT framework_id FROM {Rescission._meta.db_table}
"""


class _Has(NamedTuple):
    rescissions: bool
    notices: bool
    offers: bool
    inverse_offers: bool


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
    framework, has = _glance(place)
    if framework.stream_digest != place.digest:
        farewell = FAILED_OVER if framework.stream_digest else framework.farewell
        return News([event("ERROR", {"message": farewell})] if farewell else [], place, is_last=True)
    rescissions = list(framework.rescissions.order_by("id")[:ROWS_A_READING]) if has.rescissions else []
    notices = list(framework.notices.all()[:ROWS_A_READING]) if has.notices else []
    updates = list(Update.objects.raw(_DUE_UPDATES, [framework.pk, _stored(now)]))
    offers = _new_offers(framework, place) if has.offers else []
    inverse = _new_inverse_offers(framework, place) if has.inverse_offers else []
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
    is_full = ROWS_A_READING in (len(rescissions), len(notices), len(updates), len(offers), len(inverse))
    return News(events, place, has_more=is_full or any(not update.uuid for update in updates))


def _glance(place: Place) -> tuple[Framework, _Has]:
    (framework,) = Framework.objects.raw(_GLANCE, [place.offer, place.inverse_offer, place.framework])
    return framework, _Has._make(getattr(framework, f"has_{name}") for name in _Has._fields)


def _stored(time: datetime) -> str | None:
    return connection.ops.adapt_datetimefield_value(time)


def _new_offers(framework: Framework, place: Place) -> list[Offer]:
    return list(framework.offers.filter(number__gt=place.offer).select_related("agent")[:ROWS_A_READING])


def _new_inverse_offers(framework: Framework, place: Place) -> list[InverseOffer]:
    return list(framework.inverse_offers.filter(number__gt=place.inverse_offer, refused_until=None)[:ROWS_A_READING])


def _rescission(row: Rescission) -> Json:
    id = wrapped(offer_id(row.number))
    return (
        event("RESCIND_INVERSE_OFFER", {"inverse_offer_id": id}) if row.inverse else event("RESCIND", {"offer_id": id})
    )


@expendable_transaction()
def _note_sent(
    place: Place, rescissions: list[Rescission], notices: list[Notice], updates: list[Update], now: datetime
) -> bool:
    """False if another stream has taken over since they were read."""
    own = Framework.objects.select_for_update(no_key=True).filter(pk=place.framework, stream_digest=place.digest)
    if not own.values_list("pk"):
        return False
    once = [update for update in updates if not update.uuid]
    for model, rows in ((Rescission, rescissions), (Notice, notices), (Update, once)):
        if rows:
            model.objects.filter(id__in=[row.pk for row in rows]).delete()
    alike = defaultdict(list)
    for update in updates:
        alike[update.times_sent].append(update.pk)
    for times, ids in alike.items():
        wait = timedelta(seconds=min(FIRST_RETRY * 2 ** min(times, 16), LONGEST_RETRY))
        Update.objects.filter(id__in=ids).update(due_at=now + wait, sent_at=now, times_sent=times + 1)
    return True


class Lookout:
    """For updates that are due again, and for the wake-ups that never came."""

    def __init__(self) -> None:
        self._seen: dict[str, int] = {}

    def frameworks_with_news(self) -> set[int]:
        with connection.cursor() as cursor:
            cursor.execute(_WAITING, [_stored(timezone.now())])
            found: set[int] = {id for (id,) in cursor.fetchall()}
        sources: list[QuerySet[Offer | InverseOffer]] = []
        revisions = dict(Pool.objects.values_list("name", "revision"))
        for pool, revision in revisions.items():
            if revision != (seen := self._seen.get(pool, -1)):
                since = seen if seen < revision else -1  # a restored backup goes back
                found.update(Framework.objects.filter(pool=pool, revision__gt=since).values_list("id", flat=True))
                sources.append(Offer.objects.filter(pool=pool, revision__gt=since))
                sources.append(InverseOffer.objects.filter(revision__gt=since))
        for rows in sources:
            found.update(rows.order_by().values_list("framework", flat=True).distinct())
        self._seen = revisions
        return found
