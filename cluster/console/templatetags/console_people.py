"""For the pages of accounts and of the audit trail."""

from django import template

from cluster.wording import hours_text, rough

register = template.Library()

register.filter("hours", hours_text)


@register.filter
def wait(seconds: float | None) -> str:
    return "\N{EN DASH}" if seconds is None else rough(seconds)


@register.filter
def field_title(name: str) -> str:
    return name.replace("_", " ").capitalize()
