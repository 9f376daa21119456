"""The ids that frameworks know offers and inverse offers by."""

import re
from collections.abc import Iterable

from cluster.fleet.ids import master_id


def offer_id(number: int) -> str:
    return f"{master_id()}-O{number}"


def offer_numbers(ids: Iterable[str]) -> list[int]:
    """Leaves out what cannot be an offer of this cluster."""
    form = re.compile(rf"{master_id()}-O(0|[1-9][0-9]{{0,17}})")
    return [int(match[1]) for id in ids if (match := form.fullmatch(id))]
