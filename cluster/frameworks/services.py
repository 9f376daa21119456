"""What people do to frameworks."""

from django.utils import timezone

from cluster.cycles.changes import change
from cluster.frameworks.departures import REMOVED, remove
from cluster.frameworks.models import Framework
from cluster.lookups import afresh
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import has_level, may_operate, require


def may_tear_down(user: User, framework: Framework) -> bool:
    return may_operate(user) or (has_level(user, Level.MEMBER) and framework.owner_id == user.pk)


def teardown(framework: Framework, *, by: User) -> Framework:
    """Stops its tasks, closes its stream and retires its id. A repeat changes nothing."""
    if not may_tear_down(by, framework):
        require(by, Level.MEMBER, "tear frameworks down")
        require(by, Level.OPERATOR, "tear down somebody else's framework")
    with change(framework.pool_id) as revision:
        framework = afresh(framework)
        if not framework.removed_at:
            remove(framework, by, f"{REMOVED}: {by} tore it down", revision, timezone.now())
    return framework
