"""Roles as rows: for each measure, one bar of use against the guarantee and the limit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from allocation.amounts import CPUS, describe_amount, in_reading_order
from cluster.console.lending import Balance, Remark, balances, remarks_on
from cluster.console.usage import Measure, RoleUse, warnings_of
from cluster.console.wording import percent

FURTHEST_LIMIT = 4  # times the largest use or guarantee; one further off would squash the bar


class Bar(NamedTuple):
    """Amounts of one resource. `scale` is the fraction of the cluster that the bar's whole length stands for."""

    resource: str
    held: int
    guarantee: int | None
    limit: int | None
    total: int
    scale: float = 1

    @property
    def share(self) -> float:
        return self._part(self.held)

    @property
    def within(self) -> str:
        """The lengths are CSS's."""
        return self._length(min(self.held, self.guarantee or self.held))

    @property
    def beyond(self) -> str:
        return self._length(max(self.held - (self.guarantee or self.held), 0))

    @property
    def marks(self) -> list[tuple[str, str]]:
        bounds = {"limit": self.limit, "guarantee": self.guarantee}
        shown = {name: at for name, at in bounds.items() if at is not None and self.total}
        return [(name, self._length(at)) for name, at in shown.items() if self._part(at) <= self.scale]

    @property
    def description(self) -> str:
        bounds = {"guarantee": self.guarantee, "limit": self.limit}
        held = f"Holds {describe_amount(self.resource, self.held)}, {percent(self.share)} of the cluster"
        parts = (f"{name} {describe_amount(self.resource, at)}" for name, at in bounds.items() if at is not None)
        return "; ".join([held, *parts])

    def _part(self, amount: int) -> float:
        return min(amount / self.total, 1) if self.total else 0

    def _length(self, amount: int) -> str:
        return f"{self._part(amount) / self.scale:.2%}"


class RoleRow(NamedTuple):
    use: RoleUse
    bars: list[tuple[Measure, Bar]]
    remarks: list[Remark]
    other_quota: str  # what its bars do not show
    warnings: list[str]


class ResourceRow(NamedTuple):
    bar: Bar
    balance: Balance | None


def bar_of(use: RoleUse, resource: str) -> Bar:
    spec, held = use.spec, use.standing.allocated.get(resource, 0)
    return Bar(resource, held, spec.guarantee.get(resource), spec.limit.get(resource), use.totals.get(resource, 0))


def scale_for(bars: Sequence[Bar]) -> float:
    present = [bar for bar in bars if bar.total]
    largest = max((max(bar.held, bar.guarantee or 0) / bar.total for bar in present), default=0)
    limits = (bar.limit / bar.total for bar in present if bar.limit is not None)
    near = [limit for limit in limits if limit <= largest * FURTHEST_LIMIT or not largest]
    return min(max([largest, *near]), 1) or 1


class RoleTable:
    def __init__(self, uses: Mapping[str, RoleUse], measures: Sequence[Measure]) -> None:
        self.uses, self.measures = uses, measures
        self.balances, self.warnings = balances(uses), warnings_of(uses)

    def rows(self, shown: Iterable[RoleUse], *, is_tree: bool) -> list[RoleRow]:
        """In a tree the bars of siblings are to one scale, since it is they who compete. Else all of them are."""

        def family(use: RoleUse) -> str:
            return use.name.rpartition("/")[0] if is_tree else ""

        bars: defaultdict[tuple[str, Measure], list[Bar]] = defaultdict(list)
        for use in self.uses.values():
            for measure in self.measures:
                bars[family(use), measure].append(self._bar(use, measure))
        scales = {key: scale_for(its) for key, its in bars.items()}
        return [self._row(use, [scales[family(use), measure] for measure in self.measures]) for use in shown]

    def _row(self, use: RoleUse, scales: Sequence[float]) -> RoleRow:
        bars = [
            (measure, self._bar(use, measure)._replace(scale=scale))
            for measure, scale in zip(self.measures, scales, strict=True)
        ]
        drawn = {bar.resource for _, bar in bars}
        others = [
            f"{word} {', '.join(describe_amount(name, amounts[name]) for name in names)}"
            for word, amounts in (("guarantee", use.spec.guarantee), ("limit", use.spec.limit))
            if (names := [name for name in in_reading_order(amounts) if name not in drawn])
        ]
        remarks = remarks_on(use, self.balances[use.name])
        return RoleRow(use, bars, remarks, "; ".join(others), self.warnings.get(use.name, []))

    def _bar(self, use: RoleUse, measure: Measure) -> Bar:
        """A role that holds nothing has no dominant resource, and shows one that its quota names."""
        apart = {each.resource for each in self.measures}
        named = (name for name in in_reading_order({**use.spec.guarantee, **use.spec.limit}) if name not in apart)
        return bar_of(use, measure.resource or use.standing.dominant_resource or next(named, CPUS))
