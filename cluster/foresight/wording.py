"""Words that the command and the console share. The command imports this, so it needs no Django."""

from collections.abc import Iterable

_WHO = {"owner": "the job's owner", "operator": "an operator", "admin": "an admin"}


def who_can(levels: Iterable[str]) -> str:
    return " and ".join(_WHO[level] for level in dict.fromkeys(levels))
