"""How a framework loses its stream, and how it leaves for good. Call everything here inside `change()`."""

from datetime import datetime

from django.conf import settings

from cluster.cycles.services import current_policy
from cluster.cycles.wakeups import wake_frameworks
from cluster.frameworks import offers
from cluster.frameworks.models import Framework
from cluster.tenancy import audit
from cluster.tenancy.models import User
from cluster.workloads.lifecycle import cancel_jobs
from cluster.workloads.models import UNFINISHED

REMOVED = "Framework has been removed"


def least_patience() -> float:
    """For one whose stream the server ended. It could not help that, whatever its `failover_timeout`."""
    return 10 * float(settings.AGENT_TIMEOUT)


def disconnect(framework: Framework, revision: int, now: datetime, *, by_server: bool, farewell: str = "") -> None:
    """Its tasks run on for as long as it may stay away."""
    framework.patience = max(framework.failover_timeout, least_patience() if by_server else 0)
    if framework.patience:
        _end_stream(framework, farewell, revision, now)
    else:
        remove_for_absence(framework, revision, now)


def remove_for_absence(framework: Framework, revision: int, now: datetime) -> None:
    farewell = f"{REMOVED}: it did not come back within its failover timeout"
    remove(framework, audit.SYSTEM, farewell, revision, now)


def remove(framework: Framework, by: User | str, farewell: str, revision: int, now: datetime) -> None:
    """Its tasks and executors are stopped, and its id is retired. Its reservations stay, as in Mesos."""
    framework.removed_at = now
    _end_stream(framework, farewell, revision, now)
    framework.updates.all().delete()
    framework.inverse_offers.all().delete()
    jobs = list(framework.tasks.filter(job__state__in=UNFINISHED).values_list("job", flat=True))
    cancel_jobs(jobs, current_policy().grace, revision, now, "Killed because its framework was removed.")
    before = {"id": framework.mesos_id, "name": framework.name, "roles": framework.roles, "tasks": len(jobs)}
    audit.record(by, "framework.teardown", framework, before=before)


def _end_stream(framework: Framework, farewell: str, revision: int, now: datetime) -> None:
    framework.connected, framework.stream_digest, framework.farewell = False, "", farewell
    framework.seen_at, framework.revision = now, revision
    framework.save()
    offers.withdraw_all(framework, revision, now)
    framework.notices.all().delete()
    wake_frameworks([framework.pk])
