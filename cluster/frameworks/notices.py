"""Events that are sent once, to whoever is connected now."""

from collections.abc import Iterable

from cluster.batches import batches
from cluster.cycles.wakeups import wake_frameworks
from cluster.frameworks.models import Framework, Notice
from cluster.mesos_json.loose import Json


def event(kind: str, member: Json) -> Json:
    return {"type": kind, kind.lower(): member}


def notify(events: Iterable[tuple[int, Json]]) -> None:
    """Each is a framework's row and an `event`."""
    for some in batches(events):
        listening = Framework.objects.filter(id__in={id for id, _ in some}, connected=True)
        ids = set(listening.values_list("id", flat=True))
        Notice.objects.bulk_create(Notice(framework_id=id, event=event) for id, event in some if id in ids)
        wake_frameworks(ids)
