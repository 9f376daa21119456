"""An agent's attributes: numbers, ranges such as `[10-12]`, and text."""

import re

from allocation.attributes import Attribute, Attributes
from allocation.ranges import Ranges, joined
from cluster.mesos_json.loose import Json
from cluster.mesos_json.resources import ranges_json, ranges_text

_RANGES = re.compile(r"\[\d{1,19}-\d{1,19}(,\d{1,19}-\d{1,19})*\]", re.ASCII)


def attributes_json(attributes: Attributes) -> list[Json]:
    return [{"name": name, **_typed(value)} for name, value in attributes.items()]


def flat_attributes(attributes: Attributes) -> Json:
    values = ((name, _value(value)) for name, value in attributes.items())
    return {name: ranges_text(value) if isinstance(value, tuple) else value for name, value in values}


def _typed(attribute: Attribute) -> Json:
    value = _value(attribute)
    if isinstance(value, tuple):
        return {"type": "RANGES", "ranges": ranges_json(value)}
    if isinstance(value, str):
        return {"type": "TEXT", "text": {"value": value}}
    return {"type": "SCALAR", "scalar": {"value": float(value)}}


def _value(attribute: Attribute) -> Attribute | Ranges:
    """Mesos has no negative scalar. A number that was kept as text, such as `12.10`, stays so."""
    if not isinstance(attribute, str):
        return attribute if attribute >= 0 else str(attribute)
    if attribute.startswith("[") and _RANGES.fullmatch(text := attribute.replace(" ", "")):
        bounds = [(int(first), int(last)) for first, last in re.findall(r"(\d+)-(\d+)", text)]
        if all(first <= last for first, last in bounds):
            return joined(bounds)
    return attribute
