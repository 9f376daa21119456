"""A scheduler that has subscribed."""

from typing import Any

from django.db import models

from allocation.names import DEFAULT_ROLE
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.tenancy.models import User


class Capability(models.TextChoices):
    GPU_RESOURCES = "GPU_RESOURCES"
    MULTI_ROLE = "MULTI_ROLE"
    PARTITION_AWARE = "PARTITION_AWARE"
    REGION_AWARE = "REGION_AWARE"
    RESERVATION_REFINEMENT = "RESERVATION_REFINEMENT"
    REVOCABLE_RESOURCES = "REVOCABLE_RESOURCES"
    SHARED_RESOURCES = "SHARED_RESOURCES"
    TASK_KILLING_STATE = "TASK_KILLING_STATE"


class FrameworkState(models.TextChoices):
    """Not stored: it follows from `connected` and `removed_at`."""

    CONNECTED = "connected"
    DISCONNECTED = "disconnected"
    REMOVED = "removed"


class Framework(models.Model):
    mesos_id = models.CharField(max_length=255, unique=True)
    name = models.CharField(max_length=255)
    owner = models.ForeignKey(User, models.PROTECT, related_name="frameworks")
    pool = models.ForeignKey(Pool, models.PROTECT, default=DEFAULT_POOL, related_name="+")
    # Of the last change to the five fields below it, or to its filters other than by adding one.
    revision = models.BigIntegerField(db_index=True)
    roles = models.JSONField()  # by Evenhand's names
    suppressed = models.JSONField(default=list)  # those of its roles in which it wants no offers
    capabilities = models.JSONField(default=list)  # by Mesos's names
    connected = models.BooleanField(default=False)
    removed_at = models.DateTimeField(null=True)

    info = models.JSONField(default=dict)  # its FrameworkInfo, as the v1 API gives it
    registered_at = models.DateTimeField(auto_now_add=True)
    reregistered_at = models.DateTimeField(null=True)
    # Of the open stream's id, and of the token or the password's hash that it was opened with.
    stream_digest = models.CharField(max_length=64, blank=True)
    login_digest = models.CharField(max_length=64, blank=True)
    anonymous = models.BooleanField(default=False)
    vouched = models.BooleanField(default=False)  # it sent no Authorization header, so its stream's id stands for one
    farewell = models.TextField(blank=True)  # why its last stream was ended, if that was not its own doing
    seen_at = models.DateTimeField(null=True)  # when a server last said that it held the stream, or that it had ended
    patience = models.FloatField(default=0)  # the seconds from then for which it may stay away

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"framework {self.name}"

    @property
    def state(self) -> FrameworkState:
        if self.removed_at:
            return FrameworkState.REMOVED
        return FrameworkState.CONNECTED if self.connected else FrameworkState.DISCONNECTED

    @property
    def principal(self) -> str | None:
        principal: str | None = self.info.get("principal")
        return principal

    @property
    def failover_timeout(self) -> float:
        return float(self.info.get("failover_timeout", 0))

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def role_as_written(self, role: str) -> str:
        """The role `default` has two names, and a framework hears the one that it used."""
        written: list[Any] = self.info.get("roles") or [self.info.get("role")]
        return "*" if role == DEFAULT_ROLE and role not in written else role
