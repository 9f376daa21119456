"""Keeping two people from overwriting each other. A version is a digest of what was seen, so no row stores one."""

import hashlib
import json
from collections.abc import Collection
from typing import NamedTuple

from cluster.backoffice.wording import moment
from cluster.configuration.stored import Fields, Setting, fields_of
from cluster.configuration.trail import Author, Change, settings_trail
from cluster.cycles.models import PolicySettings
from cluster.lookups import afresh

ANY_VERSION = "*"
MOST_EDITS = 10


class Edit(NamedTuple):
    author: Author
    change: Change

    def __str__(self) -> str:
        fields = "; ".join(map(str, self.change.fields))
        return f"{self.author.name} changed {self.change.title} at {moment(self.author.at)} ({fields})"


class Stale(Exception):
    """Somebody has changed it since it was read. `edits` are the oldest first, as far as the audit trail shows."""

    def __init__(self, current: Fields, edits: list[Edit]) -> None:
        super().__init__(
            f"It has been changed since it was read{': ' if edits else ''}{', then '.join(map(str, edits))}."
        )
        self.current, self.edits = current, edits


def digest(value: object) -> str:
    # 1 and 1.0 are alike, since a database may give back either.
    alike = json.loads(json.dumps(value), parse_int=float)
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:16]


def version_of(row: Setting) -> str:
    return digest(fields_of(row))


def require_version(row: Setting, seen: Collection[str]) -> None:
    """Call it in the transaction that goes on to change the row."""
    current = fields_of(afresh(row))
    if ANY_VERSION in seen or digest(current) in seen:
        return
    subject = "policy" if isinstance(row, PolicySettings) else str(row)
    edits = []
    for entry in settings_trail().filter(subject=subject).order_by("-id")[:MOST_EDITS]:
        edits.append(Edit(Author(entry.actor, entry.at), Change.of(entry)))
        if not entry.before or digest({name: entry.before.get(name) for name in current}) in seen:
            break
    raise Stale(current, edits[::-1])
