from datetime import UTC, datetime

import pytest

from cluster.accounting.models import Run
from cluster.accounting.runs import milliseconds
from cluster.workloads.models import Shape
from tests.console.pages import chart, words

LATE = milliseconds(datetime(2025, 3, 31, 21, tzinfo=UTC))  # an hour before April begins in Paris


@pytest.fixture
def runs(db):
    shape = Shape.objects.create(digest="one", amounts={"cpus": 4000, "gpus": 1000})
    span = {"job": 1, "shape": shape, "started": LATE, "ended": LATE + 7_200_000, "waited": 60_000}
    Run.objects.bulk_create(
        Run(role=f"dept-{number % 2}/team-{number}", owner=f"user-{number}", evicted=number == 0, **span)
        for number in range(12)
    )


def test_a_month_ends_at_the_viewers_midnight(console, runs):
    assert "GPU-hours 24.0 CPU-hours 96.0" in words(console.get("/ui/accounting/", {"period": "2025-03"}))
    console.cookies["time_zone"] = "Europe/Paris"
    page = words(console.get("/ui/accounting/", {"period": "2025-03"}))
    assert "from 2025-03-01 until 2025-04-01, Europe/Paris time" in page
    assert "GPU-hours 12.0 CPU-hours 48.0" in page
    assert "GPU-hours lost 1.0 8.3%" in page


@pytest.mark.parametrize(
    ("query", "series"),
    [
        ({}, ["dept-0", "dept-1"]),
        ({"by": "owner"}, [*(f"user-{n}" for n in (0, 1, 10, 11, 2, 3, 4, 5, 6)), "3 others"]),
    ],
)
def test_a_chart_folds_what_is_too_much_to_draw_and_loses_nothing(console, runs, query, series):
    drawn = chart(console, "hours", period="2025-03", resource="gpus", **query)
    assert [role["name"] for role in drawn["roles"]] == series
    assert (len(drawn["parts"]), sum(map(sum, drawn["used"])), sum(map(sum, drawn["lost"]))) == (24, 24, 2)


def test_a_filter_that_cannot_be_read_is_kept_and_marked(console, runs):
    response = console.get("/ui/accounting/", {"since": "1 March", "role": "dept-0"})
    assert "'1 March' is not a time" in words(response, 400)
    assert 'value="1 March"' in response.text
    assert 'value="dept-0"' in response.text
    assert "Nothing ran in this period" in words(console.get("/ui/accounting/", {"period": "2024"}))


def test_a_frameworks_tasks_count_as_their_owners(api, lab, member):
    lab.agent()
    lab.framework(role="eng", tasks=2, by=member)
    (line,) = api.get("/api/usage/", {"period": "2d", "by": "role,owner"}).json()["results"]
    assert (line["role"], line["owner"], line["starts"]) == ("eng", "member", 2)
    assert line["cpu_hours"] == pytest.approx(line["mem_gib_hours"])
    assert line["cpu_hours"] > 0
