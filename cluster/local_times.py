"""Times as a person reads and types them, on the clock of their own zone. A zone of None is this machine's."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from allocation.documents.times import time_in
from allocation.durations import parse_duration
from allocation.errors import BadInput, quoted

FIRST_YEAR, LAST_YEAR = 1971, 2199


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.strip().upper() in ("", "UTC", "Z") else name.strip())
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"{quoted(name)} is not a time zone, such as UTC or Europe/Paris") from None


def read_time(written: str, zone: tzinfo | None, now: datetime) -> datetime:
    """A date and time in the zone unless it has its own offset, `now`, or a duration from now such as `+2h`. In UTC."""
    text = written.strip()
    if text.lower() == "now":
        return now
    if text.startswith(("+", "-")):
        seconds = min(parse_duration(text[1:]), timedelta(days=365_000).total_seconds())
        time = now + timedelta(seconds=seconds if text[0] == "+" else -seconds)
    elif spelt := time_in(text):
        time = spelt
    else:
        raise BadInput(
            f"{quoted(written)} is not a time; write it like 2031-03-01 09:00, or +2h for two hours from now"
        )
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise BadInput(f"{quoted(written)} is not a time within the years {FIRST_YEAR} to {LAST_YEAR}")
    if time.tzinfo is None:
        if ":" in text:  # a bare date is the day's first moment, even where midnight is skipped or repeated
            _refuse_unclear(time, zone)
        time = time.replace(tzinfo=zone)
    return time.astimezone(UTC)


def clock_text(time: datetime, zone: tzinfo | None) -> str:
    """What `read_time` reads back as the same second: with its offset only in the hour that comes twice."""
    local = time.astimezone(zone)
    earlier, later = _offsets(local.replace(tzinfo=None), zone)
    shown = local.replace(tzinfo=None) if earlier == later else local
    return shown.isoformat(" ", "seconds" if local.second else "minutes")


def _offsets(clock: datetime, zone: tzinfo | None) -> tuple[float, float]:
    """Before and after a change of the clocks, if one skips or repeats this reading."""
    reading = clock.replace(tzinfo=UTC).timestamp()
    earlier, later = (reading - clock.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return earlier, later


def _refuse_unclear(clock: datetime, zone: tzinfo | None) -> None:
    earlier, later = _offsets(clock, zone)
    if earlier < later:
        raise BadInput(
            f"there is no {clock:%H:%M} on {clock:%Y-%m-%d} in {zone or 'this zone'}, since the clocks go forward then"
        )
    if earlier > later:
        first, second = (clock_text(clock.replace(tzinfo=zone, fold=fold), zone) for fold in (0, 1))
        raise BadInput(
            f"{clock:%H:%M} comes twice that day in {zone or 'this zone'}; write {first} for the first, or {second}"
        )
