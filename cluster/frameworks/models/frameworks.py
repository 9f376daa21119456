"""A scheduler that has subscribed."""

from django.db import models

from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.tenancy.models import User


class Framework(models.Model):
    mesos_id = models.CharField(max_length=255, unique=True)
    name = models.CharField(max_length=255)
    owner = models.ForeignKey(User, models.PROTECT, related_name="frameworks")
    pool = models.ForeignKey(Pool, models.PROTECT, default=DEFAULT_POOL, related_name="+")
    # Of the last change to the fields below it, or to its filters other than by adding one.
    revision = models.BigIntegerField(db_index=True)
    roles = models.JSONField()  # by Evenhand's names
    suppressed = models.JSONField(default=list)  # those of its roles in which it wants no offers
    capabilities = models.JSONField(default=list)  # by Mesos's names
    connected = models.BooleanField(default=False)
    removed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"framework {self.name}"
