"""Values as the admin's pages show them."""

import re
from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import capfirst

from allocation.durations import format_duration
from cluster.moments import iso


def sentence(message: str) -> str:
    """A service's message, which is written to follow a field's name. A name that begins it keeps its case."""
    if re.match(r"(an?|cannot|has|is|must|no|only|the|there|this) ", message):
        message = capfirst(message)
    return message if message.endswith((".", "?")) else f"{message}."


def moment(at: datetime | None, otherwise: str = "") -> str:
    return f"{timezone.localtime(at):%Y-%m-%d %H:%M %Z}" if at else otherwise


def local_moment(at: datetime | None, otherwise: str = "") -> str:
    """In UTC, until the page's script rewrites it in the viewer's zone."""
    return format_html('<time datetime="{}" data-local>{}</time>', iso(at), moment(at)) if at else otherwise


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def phase(start: datetime | None, end: datetime | None) -> str:
    now = timezone.now()
    return "coming" if start and now < start else "over" if end and end <= now else "in force"


def plain_text(value: object) -> str:
    """Stored JSON for reading: `gpu_model: A100, rack: r7`."""
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {_nested(inner)}" for key, inner in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_nested, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "none" if value is None else str(value)


def _nested(value: object) -> str:
    return f"({plain_text(value)})" if value and isinstance(value, Mapping | list) else plain_text(value)
