"""Who shares the cluster, and the record of what they changed."""

from typing import Any, ClassVar

from django.contrib.auth.models import AbstractUser, UserManager
from django.db import models
from django.db.models import F, Q

from allocation.names import LONGEST_NAME
from cluster.cycles.models import DEFAULT_POOL, Pool


class Installation(models.Model):
    """The one row of facts that every server of this cluster shares."""

    cluster_id = models.UUIDField()
    secret_key = models.CharField(max_length=100)
    demo = models.BooleanField(default=False)

    class Meta:
        constraints = [models.CheckConstraint(name="one_installation", condition=Q(id=1))]

    def __str__(self) -> str:
        return str(self.cluster_id)


class Role(models.Model):
    name = models.CharField(max_length=LONGEST_NAME, unique=True)  # the whole path, such as eng/ml
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    weight = models.FloatField(default=1)
    default_time_limit = models.FloatField(null=True, blank=True)  # seconds
    max_time_limit = models.FloatField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(name="role_weight_above_zero", condition=Q(weight__gt=0)),
            models.CheckConstraint(
                name="role_time_limits_in_order",
                condition=Q(
                    default_time_limit__gt=0, max_time_limit__gt=0, max_time_limit__gte=F("default_time_limit")
                ),
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Quota(models.Model):
    """A role's guarantee and limit for one resource, in thousandths.

    A guarantee holds in one pool. A limit holds across all of them, and stands in the default pool's row.
    """

    role = models.ForeignKey(Role, models.CASCADE, related_name="quotas")
    pool = models.ForeignKey(Pool, models.CASCADE, default=DEFAULT_POOL, related_name="+")
    resource = models.CharField(max_length=100)
    guarantee = models.PositiveBigIntegerField(default=0)
    limit = models.PositiveBigIntegerField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_quota_a_resource", fields=["role", "pool", "resource"]),
            models.CheckConstraint(name="guarantee_within_limit", condition=Q(guarantee__lte=F("limit"))),
            models.CheckConstraint(name="limits_span_pools", condition=Q(limit=None) | Q(pool=DEFAULT_POOL)),
        ]

    def __str__(self) -> str:
        return f"{self.resource} of {self.role}"


class Level(models.TextChoices):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    MEMBER = "member"
    OPERATOR = "operator"
    ADMIN = "admin"


class People(UserManager["User"]):
    def create_superuser(
        self, username: str, email: str | None = None, password: str | None = None, **extra_fields: Any
    ) -> "User":
        """Lets `evenhand manage createsuperuser` make an admin."""
        return super().create_superuser(username, email, password, **extra_fields | {"level": Level.ADMIN})


class User(AbstractUser):
    level = models.CharField(max_length=10, choices=Level, default=Level.VIEWER)
    roles = models.ManyToManyField(Role, blank=True, related_name="members")
    # Whom an agent that runs as root runs this user's tasks as.
    unix_account = models.CharField(max_length=64, blank=True)

    objects: ClassVar[People] = People()

    class Meta:
        ordering = ["username"]
        constraints = [
            models.CheckConstraint(name="known_level", condition=Q(level__in=Level.values)),
            models.CheckConstraint(
                name="admin_site_is_for_admins",
                condition=Q(level="admin", is_staff=True, is_superuser=True)
                | (~Q(level="admin") & Q(is_staff=False, is_superuser=False)),
            ),
        ]

    def save(self, **options: Any) -> None:
        self.is_staff = self.is_superuser = self.level == Level.ADMIN
        if "level" in (options.get("update_fields") or ()):
            options["update_fields"] = {*options["update_fields"], "is_staff", "is_superuser"}
        super().save(**options)


class Token(models.Model):
    """Only its digest is stored. A join token has no user, and only lets an agent register."""

    class Kind(models.TextChoices):
        USER = "user"
        JOIN = "join"

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.USER)
    user = models.ForeignKey(User, models.CASCADE, null=True, blank=True, related_name="tokens")
    name = models.CharField(max_length=255, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                name="only_join_tokens_lack_a_user",
                condition=Q(kind="user", user__isnull=False) | Q(kind="join", user__isnull=True),
            )
        ]

    def __str__(self) -> str:
        return self.name or f"token {self.pk}"


class WrongPassword(models.Model):
    """Kept for as long as it counts towards the throttle."""

    at = models.DateTimeField(db_index=True)
    name_digest = models.CharField(max_length=64, db_index=True)  # people type passwords in place of names
    source = models.CharField(max_length=100, db_index=True)  # an address, or a browser that has signed in before
    known_browser = models.BooleanField()

    def __str__(self) -> str:
        return f"wrong password from {self.source}"


class Door(models.TextChoices):
    """The way that a change came in."""

    CONSOLE = "console"
    ADMIN = "admin"
    REST = "rest", "REST"
    COMMAND = "command"
    MESOS = "mesos"
    AGENT = "agent"
    SYSTEM = "system"


class AuditEntry(models.Model):
    """Names are kept as text, so that an entry outlives what it speaks of."""

    at = models.DateTimeField(auto_now_add=True, db_index=True)
    actor = models.CharField(max_length=300)
    door = models.CharField(max_length=10, choices=Door, default=Door.SYSTEM)
    action = models.CharField(max_length=50, db_index=True)  # such as role.update
    subject = models.CharField(max_length=300)
    before = models.JSONField(null=True)
    after = models.JSONField(null=True)

    class Meta:
        ordering = ["-id"]
        verbose_name_plural = "audit trail"

    def __str__(self) -> str:
        return f"{self.actor}: {self.action} {self.subject}"
