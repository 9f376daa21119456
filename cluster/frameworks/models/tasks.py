"""What a framework has launched."""

from django.db import models

from cluster.frameworks.models.frameworks import Framework
from cluster.workloads.models import Job


class TaskState(models.TextChoices):
    STAGING = "TASK_STAGING"
    STARTING = "TASK_STARTING"
    RUNNING = "TASK_RUNNING"
    KILLING = "TASK_KILLING"
    FINISHED = "TASK_FINISHED"
    FAILED = "TASK_FAILED"
    KILLED = "TASK_KILLED"
    ERROR = "TASK_ERROR"
    LOST = "TASK_LOST"
    DROPPED = "TASK_DROPPED"
    UNREACHABLE = "TASK_UNREACHABLE"
    GONE = "TASK_GONE"
    GONE_BY_OPERATOR = "TASK_GONE_BY_OPERATOR"
    UNKNOWN = "TASK_UNKNOWN"


LIVE = (TaskState.STAGING, TaskState.STARTING, TaskState.RUNNING, TaskState.KILLING)
TERMINAL = tuple(state for state in TaskState if state not in (*LIVE, TaskState.UNREACHABLE, TaskState.UNKNOWN))


class FrameworkTask(models.Model):
    """It runs as a job of one task."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="launch")
    framework = models.ForeignKey(Framework, models.PROTECT, related_name="tasks", db_index=False)
    parcel = models.JSONField()  # as `Parcel.to_json` gives it
    mesos_id = models.CharField(max_length=255)  # may be used again once its last update is acknowledged
    agent_number = models.BigIntegerField(default=0)  # the agent's primary key, which outlives its row
    executor_id = models.CharField(max_length=255, blank=True)  # empty for a command task
    account = models.CharField(max_length=64, blank=True)  # the Unix user; empty for the agent's --task-user
    info = models.JSONField(default=dict)  # its TaskInfo
    state = models.CharField(max_length=25, choices=TaskState, default=TaskState.STAGING)
    statuses = models.JSONField(default=list)  # the latest, oldest first, without their `data`
    revision = models.BigIntegerField(default=0, db_index=True)  # of its launch or its last status

    class Meta:
        indexes = [
            models.Index(fields=["framework", "mesos_id"]),
            models.Index(fields=["state", "agent_number"]),
        ]

    def __str__(self) -> str:
        return f"job {self.job_id} of {self.framework}"
