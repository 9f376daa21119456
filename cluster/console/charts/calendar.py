"""The timeline of windows, reservations and holds."""

from datetime import datetime, timedelta

from cluster.console import schedule
from cluster.console.charts.replies import milliseconds
from cluster.console.palette import Palette
from cluster.lookups import some_of

MOST_ROWS = 20
MOST_STEPS_DRAWN = 60
LOOKS_BACK = timedelta(hours=6)
LEAST_AHEAD, MOST_AHEAD = timedelta(hours=2), timedelta(days=31)


def calendar(now: datetime, span: timedelta | None = None) -> dict[str, object]:
    """Without a span, it reaches as far ahead as its rows need."""
    found = schedule.folded(schedule.entries(now - LOOKS_BACK), now)
    if not found:
        return {"empty": "No maintenance window, reservation or hold is in force or ahead."}
    # One window a year ahead must not squeeze today's into slivers.
    near = [entry for entry in found if not entry.start or entry.start <= now + (span or MOST_AHEAD)]
    candidates = near if span or any(_changes(entry, now) for entry in near) else found
    if not candidates:
        return {"empty": "Nothing is in force or begins that soon."}
    nearest = sorted(range(len(candidates)), key=lambda position: _distance(candidates[position], now))[:MOST_ROWS]
    shown = [candidates[position] for position in sorted(nearest)]
    times = [time for entry in shown for time in (entry.start, entry.end) if time]
    starts = [entry.start for entry in shown if entry.start]
    # A far end runs off the edge, but every start is in view.
    ahead = max(LEAST_AHEAD, min(max(times, default=now) - now, MOST_AHEAD), max(starts, default=now) - now)
    ahead = span or ahead
    behind = max(ahead / 12, min(now - min(times, default=now), LOOKS_BACK))
    palette = Palette()
    return {
        "rows": [_row(entry, now, palette) for entry in shown],
        "now": milliseconds(now),
        "start": milliseconds(now) - behind.total_seconds() * 1050,
        "end": milliseconds(now) + ahead.total_seconds() * 1080,
        "remark": f"The timeline has the nearest {len(shown)} of {len(found):,}." if len(found) > len(shown) else "",
    }


def _distance(entry: schedule.Entry, now: datetime) -> tuple[bool, float]:
    """To its next change. What is over, and what never changes, give way to the rest."""
    return bool(entry.end and entry.end <= now), min(_changes(entry, now), default=MOST_AHEAD.total_seconds())


def _changes(entry: schedule.Entry, now: datetime) -> list[float]:
    return [(time - now).total_seconds() for time in (entry.start, entry.end) if time and time > now]


def _row(entry: schedule.Entry, now: datetime, palette: Palette) -> dict[str, object]:
    is_hold = entry.kind == "hold"
    start = now if is_hold else entry.start
    whose = entry.detail if is_hold else entry.role
    return {
        "kind": entry.kind,
        "label": f"{entry.title} for {whose}" if whose else f"{entry.title} on {entry.place}",
        "role": entry.role and palette.label(entry.role),
        "start": start and milliseconds(start),
        "end": entry.end and milliseconds(entry.end),
        "endless": entry.endless,
        "lines": [line for line in (entry.role if is_hold else entry.detail, f"On {some_of(entry.agents, 3)}") if line],
        "url": entry.url,
        "steps": [_row(step, now, palette) for step in entry.steps] if len(entry.steps) <= MOST_STEPS_DRAWN else [],
    }
