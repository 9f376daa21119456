"""What a framework has launched."""

from django.db import models

from cluster.frameworks.models.frameworks import Framework
from cluster.workloads.models import Job


class FrameworkTask(models.Model):
    """It runs as a job of one task."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="launch")
    framework = models.ForeignKey(Framework, models.PROTECT, related_name="tasks")
    parcel = models.JSONField()  # as `Parcel.to_json` gives it

    def __str__(self) -> str:
        return f"job {self.job_id} of {self.framework}"
