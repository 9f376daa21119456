"""A colour for each role, the same on every page and in every chart. The colours are in static/console/theme.css."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypedDict

from django.urls import reverse

from allocation.names import DEFAULT_ROLE
from cluster.tenancy.models import Role

COLOURS = 10
NEUTRAL = "other"


class RoleLabel(TypedDict):
    name: str
    colour: str
    url: str | None  # none for a role that has been deleted


class Palette:
    """Roles choose in the order that they were made, so a new role changes nobody else's colour."""

    def __init__(self) -> None:
        names = Role.objects.exclude(name=DEFAULT_ROLE).order_by("id").values_list("name", flat=True)
        self._colours = {name: str(colour) for name, colour in _chosen(names).items()} | {DEFAULT_ROLE: NEUTRAL}

    def colour(self, role: str) -> str:
        return self._colours.get(role, NEUTRAL)

    def label(self, role: str) -> RoleLabel:
        if role not in self._colours:
            return RoleLabel(name=role, colour=NEUTRAL, url=None)
        return RoleLabel(name=role, colour=self._colours[role], url=reverse("console:role", args=[role]))


def _chosen(names: Iterable[str]) -> dict[str, int]:
    """Each takes the colour that is rarest among its parent and siblings, with whom it is drawn; then among all."""
    chosen: dict[str, int] = {}
    anywhere: Counter[int] = Counter()
    in_family: defaultdict[str, Counter[int]] = defaultdict(Counter)  # by parent
    for name in names:
        family = in_family[name.rpartition("/")[0]]
        *_, chosen[name] = min((family[colour], anywhere[colour], colour) for colour in range(COLOURS))
        for counts in (anywhere, family, in_family[name]):
            counts[chosen[name]] += 1
    return chosen
