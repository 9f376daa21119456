"""What a framework has yet to hear, or to acknowledge."""

from django.db import models

from cluster.frameworks.models.frameworks import Framework
from cluster.frameworks.models.tasks import FrameworkTask


class Update(models.Model):
    """The status of a task or an operation. It waits behind its task's earlier ones.

    With a `uuid` it is sent again and again until that is acknowledged. Without, it is sent once.
    """

    framework = models.ForeignKey(Framework, models.CASCADE, related_name="updates", db_index=False)
    task = models.ForeignKey(FrameworkTask, models.CASCADE, null=True, related_name="updates")
    operation_id = models.CharField(max_length=255, blank=True)
    uuid = models.CharField(max_length=24, blank=True, db_index=True)  # in base64
    status = models.JSONField()
    due_at = models.DateTimeField()
    sent_at = models.DateTimeField(null=True)  # the last time, on the stream that is open now
    times_sent = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["framework", "due_at"])]

    def __str__(self) -> str:
        return f"update {self.pk}"


class Notice(models.Model):
    """An event for the stream that is open now. It is sent once, if at all."""

    framework = models.ForeignKey(Framework, models.CASCADE, related_name="notices")
    event = models.JSONField()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"notice {self.pk}"
