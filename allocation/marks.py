"""A dynamic reservation's principal and labels, as the text that tells it from its role's others."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

LONGEST_MARK = 16_384

Label = tuple[str, str | None]


class Marking(NamedTuple):
    principal: str | None
    labels: tuple[Label, ...]


def mark_of(principal: str | None = None, labels: Iterable[Label] = ()) -> str:
    """The order of labels makes no difference."""
    ordered = sorted(labels, key=lambda label: (label[0], label[1] is not None, label[1]))
    fields = {"labels": ordered or None, "principal": principal}
    return json.dumps({name: value for name, value in fields.items() if value is not None}, separators=(",", ":"))


@lru_cache(maxsize=1024)
def marking_of(mark: str) -> Marking:
    fields = json.loads(mark or "{}")
    return Marking(fields.get("principal"), tuple((key, value) for key, value in fields.get("labels", ())))


def principal_in(mark: str) -> str | None:
    return marking_of(mark).principal
