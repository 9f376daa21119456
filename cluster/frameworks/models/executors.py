"""The programs that frameworks supply to run their tasks."""

from django.db import models

from cluster.fleet.models import Agent
from cluster.frameworks.models.frameworks import Framework
from cluster.workloads.models import UNFINISHED, Job


class Executors(models.QuerySet["Executor"]):
    def live(self) -> "Executors":
        return self.filter(job__state__in=UNFINISHED)


class Executor(models.Model):
    """It runs as a job of one task, which holds its own resources and has its output as its log."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="executor")
    framework = models.ForeignKey(Framework, models.PROTECT, related_name="executors", db_index=False)
    agent = models.ForeignKey(Agent, models.SET_NULL, null=True, related_name="executors")
    mesos_id = models.CharField(max_length=255)
    info = models.JSONField()  # its ExecutorInfo
    # Mesos's built-in one, for groups. It has no process, and each of its tasks runs as a command.
    is_default = models.BooleanField(default=False)
    # The numbers of the last message to it and from it.
    last_sent = models.BigIntegerField(default=0)
    last_heard = models.BigIntegerField(default=0)

    objects = Executors.as_manager()

    class Meta:
        indexes = [models.Index(fields=["framework", "agent", "mesos_id"])]

    def __str__(self) -> str:
        return f"executor {self.mesos_id}"


class ExecutorTask(models.Model):
    """A job whose task belongs to an executor."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="handed")
    executor = models.ForeignKey(Executor, models.CASCADE, related_name="tasks")
    group = models.BigIntegerField(null=True, db_index=True)  # the first job of those that start together
    last_heard = models.PositiveIntegerField(default=0)  # the number of its executor's last update

    def __str__(self) -> str:
        return f"job {self.job_id} of {self.executor}"


class ExecutorMessage(models.Model):
    """From a framework. Its row goes once the agent has it."""

    executor = models.ForeignKey(Executor, models.CASCADE, related_name="messages")
    number = models.BigIntegerField()
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"message {self.number} for {self.executor}"
