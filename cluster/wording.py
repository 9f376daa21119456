"""Numbers as words, for the command, the console and the admin alike."""

from collections.abc import Mapping
from typing import Any

from allocation.amounts import describe_amount, in_reading_order, parse_amount
from allocation.durations import format_duration


def rough(seconds: float) -> str:
    """A length of time to the precision that people want: `40s`, `12m`, `3h 5m`, `2d 4h`."""
    step = 1 if seconds < 60 else 60 if seconds < 86_400 else 3600
    text = format_duration(max(0, seconds) // step * step)
    return text.replace("d", "d ").replace("h", "h ").strip()


def hours_text(hours: float) -> str:
    """CPU-hours and the like: never 0 of something that was used."""
    if 0 < hours < 0.01:
        return "<0.01"
    return f"{hours:,.{0 if hours >= 100 or not hours else 1 if hours >= 1 else 2}f}"


def resources_text(resources: Mapping[str, Any]) -> str:
    """A map as REST gives it: `4 CPUs, 8 GiB of memory, ports 31000-32000`."""
    return ", ".join(_resource_text(name, resources[name]) for name in in_reading_order(resources))


def _resource_text(name: str, value: object) -> str:
    if not isinstance(value, list):
        return describe_amount(name, parse_amount(name, value))
    members = [f"{member[0]}-{member[1]}" if isinstance(member, list) else member for member in value]  # or ranges
    return " ".join([name, *members])


def isolation_text(isolation: str, detail: str) -> str:
    return {
        "cgroups": f"cgroups limit CPU, memory and processes, in {detail}",
        "watching": f"The agent watches processes and enforces only memory, since {detail}",
    }.get(isolation, "")
