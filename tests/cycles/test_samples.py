from datetime import UTC, datetime, timedelta
from itertools import pairwise

from cluster.console.charts.periods import MOST_POINTS, PERIODS
from cluster.cycles.models import UsageSample
from cluster.cycles.samples import KEPT_FOR, thin_samples

NOW = datetime(2031, 3, 1, tzinfo=UTC)


def test_history_stays_bounded_and_keeps_every_age(db):
    """Each stretch has samples at least twice as close as it keeps them."""
    stretches = [(900, 2), (3 * 3600, 15), (86_400, 60), (7 * 86_400, 300), (60 * 86_400, 1800), (800 * 86_400, 43_200)]
    ages = {age for longest, step in stretches for age in range(0, longest, step)}
    blank = {"pool_id": "default", "totals": {}, "allocated": {}, "running": 0, "waiting": 0, "roles": {}}
    UsageSample.objects.bulk_create(UsageSample(at=NOW - timedelta(seconds=age), **blank) for age in ages)

    thin_samples(NOW)
    kept = list(UsageSample.objects.order_by("-at").values_list("at", flat=True))
    assert 1300 < len(kept) < 1450
    assert kept[0] == NOW
    assert NOW - KEPT_FOR <= kept[-1] < NOW - KEPT_FOR + timedelta(days=7)
    for period in PERIODS.values():
        assert max(a - b for a, b in pairwise(kept) if b > NOW - period) <= 1.25 * period / MOST_POINTS
    thin_samples(NOW)
    assert UsageSample.objects.count() == len(kept)
    thin_samples(NOW + timedelta(days=100))
    assert UsageSample.objects.count() <= 161
