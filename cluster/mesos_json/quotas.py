"""A role's guarantees and limits."""

from typing import Annotated

from pydantic import PlainValidator

from cluster.mesos_json.loose import Many, Message, Text


class _Scalar(Message):
    value: float


class _Entry(Message):
    key: Text
    value: _Scalar


class _Entries(Message):
    entries: Many[_Entry]


def _quantities(written: object) -> dict[str, float]:
    """Protobuf writes a map as an object, or as a list of its entries."""
    if isinstance(written, dict):
        written = [{"key": key, "value": value} for key, value in written.items() if value is not None]
    return {entry.key: entry.value.value for entry in _Entries.parse({"entries": written}).entries}


class QuotaConfig(Message):
    role: Text
    guarantees: Annotated[dict[str, float], PlainValidator(_quantities)] = {}
    limits: Annotated[dict[str, float], PlainValidator(_quantities)] = {}
