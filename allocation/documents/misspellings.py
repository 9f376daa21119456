"""Resource names that look like slips. They cannot be refused, since an operator may invent any name."""

import unicodedata
from collections.abc import Collection

from allocation.amounts import CPUS, DISK, GPUS, MEM, PORTS
from allocation.errors import suggestion
from allocation.specs import Policy

_USUAL = (CPUS, MEM, DISK, GPUS, PORTS)


def misspelling(name: str, present: Collection[str]) -> str:
    """For a name that no agent has, the end of a message that offers the nearest; else nothing."""
    known = [*present, *_USUAL]
    return "" if name in known else suggestion(unicodedata.normalize("NFKC", name), known)


def policy_warnings(policy: Policy, present: Collection[str]) -> list[str]:
    return [
        f"The policy calls {name!r} scarce, which no agent has{nearest}"
        for name in policy.scarce
        if (nearest := misspelling(name, present))
    ]
