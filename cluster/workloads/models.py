"""Jobs, their tasks, what became of each attempt, and what it printed."""

from django.db import models
from django.db.models import Q

from allocation.names import LONGEST_NAME
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.fleet.models import Agent
from cluster.tenancy.models import Role, User


class State(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


UNFINISHED = (State.WAITING, State.RUNNING)
CANCEL = "cancel"  # the one stop cause that is not the engine's


class Restart(models.TextChoices):
    NEVER = "never"
    ON_FAILURE = "on-failure"
    ALWAYS = "always"


class Shape(models.Model):
    """What a group's tasks ask of an agent. Alike groups share a row, so the books parse each shape once."""

    digest = models.CharField(max_length=64, unique=True)
    amounts = models.JSONField()  # thousandths
    constraints = models.JSONField(default=list)
    prefer = models.JSONField(default=list)
    max_per = models.JSONField(default=dict)
    same = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return f"shape {self.pk}"


class Job(models.Model):
    """It is running while any task is, else waiting while any task is."""

    name = models.CharField(max_length=255)
    pool = models.ForeignKey(Pool, models.PROTECT, default=DEFAULT_POOL, related_name="+")
    revision = models.BigIntegerField()
    # A finished job keeps its role's name after the role is deleted.
    role = models.ForeignKey(Role, models.SET_NULL, null=True, related_name="jobs")
    role_name = models.CharField(max_length=LONGEST_NAME, db_index=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="jobs")
    state = models.CharField(max_length=10, choices=State, default=State.WAITING, db_index=True)
    priority = models.IntegerField(default=0)
    gang = models.BooleanField(default=False)
    preemptible = models.BooleanField(default=True)
    time_limit = models.FloatField(null=True)  # seconds, with the role's default applied
    restart = models.CharField(max_length=10, choices=Restart, default=Restart.NEVER)
    request = models.JSONField()  # the document as it was submitted
    idempotency_key = models.CharField(max_length=255, blank=True)
    list_position = models.PositiveIntegerField(default=0)  # jobs that were submitted in one list share their key
    submitted_at = models.DateTimeField()
    last_started_at = models.DateTimeField(null=True)
    cancelled_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["pool", "revision"])]
        constraints = [
            models.UniqueConstraint(
                name="one_job_a_key",
                fields=["owner", "idempotency_key", "list_position"],
                condition=~Q(idempotency_key=""),
            ),
            models.CheckConstraint(name="known_job_state", condition=Q(state__in=State.values)),
            models.CheckConstraint(
                name="unfinished_job_has_a_role", condition=Q(role__isnull=False) | ~Q(state__in=UNFINISHED)
            ),
            models.CheckConstraint(name="time_limit_above_zero", condition=Q(time_limit__gt=0)),
        ]

    def __str__(self) -> str:
        return f"job {self.pk}"


class TaskGroup(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="groups")
    position = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=255, blank=True)
    count = models.PositiveIntegerField()
    shape = models.ForeignKey(Shape, models.PROTECT, related_name="+")
    command = models.JSONField()  # a shell line, or a list of words
    env = models.JSONField(default=dict)

    class Meta:
        ordering = ["job_id", "position"]
        constraints = [models.UniqueConstraint(name="one_group_a_position", fields=["job", "position"])]

    def __str__(self) -> str:
        return f"group {self.position} of job {self.job_id}"


class Task(models.Model):
    """Its latest attempt is on this row, so a start is one update. It runs until its agent says that it has gone."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="tasks", db_index=False)
    group = models.PositiveSmallIntegerField()  # the group's position in the job
    index = models.PositiveIntegerField()
    pool = models.ForeignKey(Pool, models.PROTECT, default=DEFAULT_POOL, related_name="+", db_index=False)
    revision = models.BigIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.WAITING, db_index=True)
    attempt = models.PositiveIntegerField(default=0)  # how often it has been started
    agent = models.ForeignKey(Agent, models.PROTECT, null=True, related_name="tasks", db_index=False)
    gpus = models.JSONField(default=list)  # device numbers
    ports = models.JSONField(default=list)
    requeued_at = models.DateTimeField(null=True)  # when it last came to wait again
    started_at = models.DateTimeField(null=True)
    # Once it is to stop: why (a `StopCause` or `CANCEL`), and when SIGKILL follows SIGTERM.
    stop_cause = models.CharField(max_length=20, blank=True)
    kill_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    exit_code = models.IntegerField(null=True)
    message = models.TextField(blank=True)  # why the last attempt ended, where its exit code does not say

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["pool", "revision"]),
            models.Index(fields=["agent", "state"]),
            models.Index(fields=["job", "state"]),
        ]
        constraints = [
            models.UniqueConstraint(name="one_task_an_index", fields=["job", "group", "index"]),
            models.CheckConstraint(name="known_task_state", condition=Q(state__in=State.values)),
            models.CheckConstraint(
                name="running_task_has_an_agent",
                condition=~Q(state="running") | Q(agent__isnull=False, started_at__isnull=False, attempt__gt=0),
            ),
        ]

    def __str__(self) -> str:
        return f"task {self.pk}"


class Outcome(models.TextChoices):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    EVICTED = "evicted"
    LOST = "lost"


class Attempt(models.Model):
    """A run of a task that has ended."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    agent_name = models.CharField(max_length=LONGEST_NAME)
    gpus = models.JSONField(default=list)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    outcome = models.CharField(max_length=10, choices=Outcome)
    stop_cause = models.CharField(max_length=20, blank=True)
    exit_code = models.IntegerField(null=True)
    message = models.TextField(blank=True)

    class Meta:
        ordering = ["task_id", "number"]
        constraints = [models.UniqueConstraint(name="an_attempt_ends_once", fields=["task", "number"])]

    def __str__(self) -> str:
        return f"attempt {self.number} of task {self.task_id}"


class LogChunk(models.Model):
    """Bytes of an attempt's output, from `offset` on."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="log_chunks", db_index=False)
    attempt = models.PositiveIntegerField()
    offset = models.PositiveBigIntegerField()
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(name="one_chunk_an_offset", fields=["task", "attempt", "offset"])]

    def __str__(self) -> str:
        return f"output of task {self.task_id} from {self.offset}"
