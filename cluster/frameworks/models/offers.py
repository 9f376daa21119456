"""Open offers, and what frameworks have answered."""

from django.db import models

from allocation.names import LONGEST_NAME
from cluster.cycles.models import DEFAULT_POOL, Pool
from cluster.fleet.models import Agent
from cluster.frameworks.models.frameworks import Framework


class Offer(models.Model):
    """Its row goes when it is answered or rescinded."""

    pool = models.ForeignKey(Pool, models.CASCADE, default=DEFAULT_POOL, related_name="+", db_index=False)
    number = models.BigIntegerField()  # rises, and is never used again in its pool
    revision = models.BigIntegerField()
    framework = models.ForeignKey(Framework, models.CASCADE, related_name="offers")
    role_name = models.CharField(max_length=LONGEST_NAME)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="offers")
    parcel = models.JSONField()  # as `Parcel.to_json` gives it
    gpus = models.JSONField(default=list)  # the numbers of the devices that it holds
    # Borrowers have its room. Its tasks wait until they have been evicted.
    lent = models.BooleanField(default=False)
    made_at = models.DateTimeField()
    # The agent's next maintenance window, if it has one.
    window_start = models.DateTimeField(null=True)
    window_end = models.DateTimeField(null=True)

    class Meta:
        ordering = ["number"]
        indexes = [models.Index(fields=["pool", "revision"])]
        constraints = [models.UniqueConstraint(name="one_offer_a_number", fields=["pool", "number"])]

    def __str__(self) -> str:
        return f"offer {self.number}"


class Filter(models.Model):
    """Until it lapses, the framework is offered nothing on the agent, in the role, that fits inside the parcel."""

    revision = models.BigIntegerField(db_index=True)
    framework = models.ForeignKey(Framework, models.CASCADE, related_name="filters")
    role_name = models.CharField(max_length=LONGEST_NAME)
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    parcel = models.JSONField()
    until = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"filter {self.pk}"


class InverseOffer(models.Model):
    """The last time that a framework was asked to leave an agent before a window, and what it said."""

    class Answer(models.TextChoices):
        ACCEPT = "ACCEPT"
        DECLINE = "DECLINE"

    number = models.BigIntegerField(db_index=True)  # from the same count as offers'
    revision = models.BigIntegerField(db_index=True)
    framework = models.ForeignKey(Framework, models.CASCADE, related_name="inverse_offers")
    agent = models.ForeignKey(Agent, models.CASCADE, related_name="inverse_offers")
    window_start = models.DateTimeField()
    window_end = models.DateTimeField(null=True)
    refused_until = models.DateTimeField(null=True)  # none while it is open
    # The last answer about this window stays when the framework is asked again.
    answer = models.CharField(max_length=10, choices=Answer, blank=True)
    changed_at = models.DateTimeField()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(name="one_inverse_offer_an_agent", fields=["framework", "agent"])]

    def __str__(self) -> str:
        return f"inverse offer {self.number}"


class Rescission(models.Model):
    """An offer was taken back, and its framework has yet to be told."""

    framework = models.ForeignKey(Framework, models.CASCADE, related_name="rescissions")
    number = models.BigIntegerField()
    inverse = models.BooleanField(default=False)

    def __str__(self) -> str:
        return f"rescission of offer {self.number}"
