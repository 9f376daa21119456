"""An account in hours and seconds, for REST and for spreadsheets."""

import csv
import io
from datetime import datetime

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from allocation.amounts import CPUS, GPUS, MEM
from cluster.accounting.usage import Account, Line, Usage

_HOURS = {"cpu_hours": CPUS, "gpu_hours": GPUS, "mem_gib_hours": MEM}
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def figures_of(usage: Usage) -> dict[str, float | None]:
    return {
        **{name: usage.hours(resource) for name, resource in _HOURS.items()},
        **{f"lost_{name}": usage.hours(resource, lost=True) for name, resource in _HOURS.items()},
        "evictions": usage.evictions,
        "starts": usage.starts,
        "wait_seconds": usage.waited / 1000,
        "mean_wait_seconds": usage.mean_wait_seconds,
        "longest_wait_seconds": usage.longest_wait_seconds,
    }


def span_of(account: Account, line: Line) -> list[datetime]:
    return [edge.astimezone(account.question.period.zone) for edge in account.edges[line.part : line.part + 2]]


def csv_response(account: Account) -> HttpResponse:
    """It has no line of totals, which a pivot table would count twice."""
    names = [name for name in ("role", "owner") if name in account.question.by]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["since", "until", *names, *figures_of(Usage())])
    for line in account.lines:
        span = (edge.isoformat(timespec="seconds") for edge in span_of(account, line))
        words = (_as_text(getattr(line, name)) for name in names)
        writer.writerow([*span, *words, *map(_as_number, figures_of(line.usage).values())])
    period = account.question.period
    name = "usage-{:%Y-%m-%d}-to-{:%Y-%m-%d}.csv".format(
        *(t.astimezone(period.zone) for t in (period.since, period.until))
    )
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(text.getvalue(), content_type="text/csv; charset=utf-8", headers=headers)


def _as_text(name: str) -> str:
    """A spreadsheet that splits at semicolons would begin a cell after one, so that gets the mark too."""
    return ";".join(f"'{part}" if part.lstrip('"').startswith(_STARTS_A_FORMULA) else part for part in name.split(";"))


def _as_number(figure: float | None) -> str:
    return "" if figure is None else f"{figure:.6f}".rstrip("0").removesuffix(".")
