"""The admin's form for the policy."""

from dataclasses import asdict
from typing import Any

from django import forms
from unfold.widgets import UnfoldBooleanWidget

from allocation.specs import Policy
from cluster.backoffice.forms import Section, ServiceForm, text_field
from cluster.backoffice.wording import duration
from cluster.cycles.models import PolicySettings
from cluster.cycles.services import current_policy, update_policy
from cluster.tenancy.models import User


def _setting(field: forms.Field, name: str, usual: str) -> forms.Field:
    """The console shows the meaning and the default apart; the admin has one line of help."""
    vars(field).update(meaning=field.help_text, usual=usual)
    field.help_text = f"{field.help_text} In the API: {name}. Default: {usual}."
    return field


def _duration_field(label: str, name: str, meaning: str) -> forms.Field:
    usual = duration(getattr(Policy(), name))
    return _setting(text_field(label, meaning, placeholder=usual), name, usual)


class PolicyForm(ServiceForm[PolicySettings]):
    scarce = _setting(
        text_field(
            "Scarce resources",
            "Names, with commas between. Each is shared apart, so that holding a GPU costs a role none of its CPUs.",
        ),
        "scarce",
        ", ".join(Policy().scarce),
    )
    half_life = _duration_field(
        "Memory of past usage", "half_life", "Past usage counts toward a share, halving in this time; 0 turns that off."
    )
    min_runtime = _duration_field("Safe from eviction for", "min_runtime", "A task runs at least this long.")
    grace = _duration_field("Grace period", "grace", "The time from SIGTERM to SIGKILL.")
    rebalance = _setting(
        forms.BooleanField(
            label="Evict to even out shares",
            required=False,
            help_text="Otherwise a role below its fair share waits for tasks to end.",
            widget=UnfoldBooleanWidget,
        ),
        "rebalance",
        "off",
    )
    hold_after = _duration_field("Hold room after", "hold_after", "A job that has waited this long gets room kept.")
    drain_lead = _duration_field(
        "Drain ahead by", "drain_lead", "This long before a window, tasks without a time limit stay off its agents."
    )
    horizon = _duration_field("Look ahead by", "horizon", "A window that is further off keeps no task away.")
    offer_timeout = _duration_field(
        "Offer timeout", "offer_timeout", "A framework's unanswered offer is taken back after this."
    )

    sections = (
        Section("Shares", ("scarce", "half_life"), "Write a length of time as 90s, 30m, 2h or 7d."),
        Section("Eviction", ("min_runtime", "grace", "rebalance")),
        Section("Big jobs and maintenance", ("hold_after", "drain_lead", "horizon")),
        Section("Frameworks", ("offer_timeout",)),
    )

    def values_of(self, row: PolicySettings) -> dict[str, Any]:
        policy = current_policy()
        durations = {name: duration(value) for name, value in asdict(policy).items() if isinstance(value, float)}
        return durations | {"scarce": ", ".join(policy.scarce), "rebalance": policy.rebalance}

    def save(self, by: User) -> PolicySettings | None:
        written = {name: None if value == "" else value for name, value in self.cleaned_data.items()}
        update_policy(written | {"scarce": self.cleaned_data["scarce"].replace(",", " ").split()}, by=by)
        return self.row
