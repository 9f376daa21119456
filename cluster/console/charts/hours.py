"""Hours used and lost, and waits, through a period."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from django.db.models import Min

from allocation.amounts import CPUS, GPUS, MEM
from cluster.accounting.models import Run
from cluster.accounting.periods import Period, Step, period_named
from cluster.accounting.questions import Question
from cluster.accounting.runs import EPOCH, MILLISECOND, milliseconds
from cluster.accounting.usage import Line, Usage, account_of, total_of
from cluster.console.palette import COLOURS, NEUTRAL, Palette, RoleLabel
from cluster.workloads.models import Job

TITLES = {GPUS: "GPU-hours", CPUS: "CPU-hours", MEM: "GiB-hours"}
MOST_SERIES = COLOURS
LONGEST_FOR_STEP: dict[Step, timedelta] = {
    "hour": timedelta(days=3),
    "day": timedelta(days=95),
    "week": timedelta(days=740),
    "month": timedelta.max,
}
_LABELS = {"hour": "%a %d %b, %H:%M %Z", "day": "%a %d %b %Y", "week": "Week from %d %b %Y", "month": "%B %Y"}
_TICKS = {"hour": "%H:%M", "day": "%d %b", "week": "%d %b", "month": "%b %Y"}


def hours(question: Question, resource: str, now: datetime) -> dict[str, object]:
    period, by_owner = _lived_part(question.period, now), question.by_owner and not question.by_role
    step = next(step for step, most in LONGEST_FOR_STEP.items() if period.until - period.since <= most)
    account = account_of(replace(question, period=period, step=step, by_role=not by_owner, by_owner=by_owner), now)
    if not account.lines:
        return {"empty": "Nothing ran in this period."}
    starts = [edge.astimezone(period.zone) for edge in account.edges[:-1]]
    series = _series(account.lines, question, len(starts))
    ranked = sorted(series, key=lambda name: (-total_of(series[name]).hours(resource), name))
    named, rest = (ranked, []) if len(ranked) <= MOST_SERIES else (ranked[: MOST_SERIES - 1], ranked[MOST_SERIES - 1 :])
    labels = _labels(sorted(named), by_owner)
    drawn = [series[label["name"]] for label in labels]
    if rest:
        labels.append(RoleLabel(name=f"{len(rest):,} others", colour=NEUTRAL, url=None))
        drawn.append([total_of(part) for part in zip(*(series[name] for name in rest), strict=True)])
    return {
        "unit": TITLES[resource],
        "step": step,
        "parts": [f"{start:{_LABELS[step]}}" for start in starts],
        "ticks": [f"{start:{_TICKS[step if start.hour else 'day' if step == 'hour' else step]}}" for start in starts],
        "roles": labels,
        "used": [[round(usage.hours(resource), 4) for usage in parts] for parts in drawn],
        "lost": [[round(usage.hours(resource, lost=True), 4) for usage in parts] for parts in drawn],
        "waits": [[usage.mean_wait_seconds for usage in parts] for parts in drawn],
    }


def _lived_part(period: Period, now: datetime) -> Period:
    """Without the days before the first job and after today, so that a young cluster's month is not one thin bar."""
    since, until = period.since, min(period.until, period_named("today", period.zone, now).until)
    if not Run.objects.filter(ended__lt=milliseconds(since)).exists():
        run, job = Run.objects.aggregate(at=Min("started"))["at"], Job.objects.aggregate(at=Min("submitted_at"))["at"]
        first = min(now, job or now, now if run is None else EPOCH + run * MILLISECOND)
        since = max(since, period_named("today", period.zone, first).since)
    return replace(period, since=since, until=until) if since < until else period


def _series(lines: list[Line], question: Question, parts: int) -> dict[str, list[Usage]]:
    """Where roles are too many to draw, each branch below the one that is looked at is drawn as one."""
    depth = len(question.role.split("/")) + 1 if question.role else 1
    roles = {line.role for line in lines}
    branches = {role: "/".join(role.split("/")[:depth]) if len(roles) > MOST_SERIES else role for role in roles}
    series: defaultdict[str, list[Usage]] = defaultdict(lambda: [Usage() for _ in range(parts)])
    for line in lines:
        series[line.owner or branches[line.role]][line.part].add(line.usage)
    return series


def _labels(names: list[str], are_owners: bool) -> list[RoleLabel]:
    if are_owners:
        return [RoleLabel(name=name, colour=str(colour), url=None) for colour, name in enumerate(names)]
    return list(map(Palette().label, names))
