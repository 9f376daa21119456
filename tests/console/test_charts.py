from datetime import timedelta

import pytest
from django.utils import timezone

from cluster.console.charts import history
from cluster.console.charts.periods import MOST_POINTS
from cluster.cycles.models import UsageSample
from cluster.cycles.reader import current_books
from cluster.cycles.samples import sample_of
from cluster.tenancy.services import delete_role
from tests.console.pages import by_role, chart, words


def record_samples(times):
    with current_books() as books:
        UsageSample.objects.bulk_create(sample_of(books, at) for at in times)


@pytest.mark.parametrize("name", ["shares", "history", "load", "gpus", "calendar"])
def test_an_empty_chart_says_so(console, name):
    assert chart(console, name).keys() == {"empty"}


def test_a_role_has_one_colour_everywhere_and_keeps_it(console, lab, shared):
    def colours(name):
        return {role["name"]: role["colour"] for role in chart(console, name)["roles"]}

    before = colours("shares")
    assert before["eng"] != before["sales"]
    lab.role("aaa")
    for name in ("shares", "history", "gpus"):
        assert colours(name).items() >= before.items()


def test_history_starts_with_what_held_before_the_period_and_ends_now(console, lab, shared):
    now = timezone.now()
    UsageSample.objects.all().delete()
    record_samples([now - timedelta(hours=3), now - timedelta(hours=2)])
    lab.end(shared[0].tasks.get(), exit_code=0)
    drawn = chart(console, "history", period="1h")
    assert drawn["end"] - drawn["start"] == 3_600_000
    assert by_role(drawn, 0, "series")["eng"] == {"share": [0.3, 0], "guarantee": [0.2, 0.2], "limit": [0.5, 0.5]}
    assert by_role(drawn, 1, "series")["sales"] == {"share": [0.125, 0.125], "guarantee": None, "limit": None}
    assert len(chart(console, "history", period="6h")["times"]) == 3


def test_history_is_thinned_evenly(console, shared):
    now = timezone.now()
    record_samples(now - timedelta(seconds=seconds) for seconds in range(5, 3600, 5))
    times = chart(console, "history", period="1h")["times"]
    assert MOST_POINTS * 0.8 < len(times) <= MOST_POINTS + 3
    assert times == sorted(times)


def test_an_idle_cluster_gets_words_in_place_of_bare_axes(console, lab):
    lab.agent()
    lab.cycle()
    assert chart(console, "shares") == {"empty": "Nothing runs or waits now."}
    assert chart(console, "history") == {"empty": "No share has been recorded in this period."}
    assert "All work shares one role" in words(console.get("/ui/"))
    lab.role("eng", guarantee="cpus:2")
    assert [role["name"] for role in chart(console, "shares")["roles"]] == ["eng"]
    assert "All work shares one role" not in words(console.get("/ui/"))


def test_history_outlives_a_role(console, lab):
    lab.agent()
    role, job = lab.role("gone"), lab.job(role="gone")
    lab.cycle()
    lab.end(job.tasks.get(), exit_code=0)
    delete_role(role, by=lab.admin)
    drawn = chart(console, "history")
    assert drawn["roles"] == [{"name": "gone", "colour": "other", "url": None, "folded": False}]
    assert by_role(drawn, 0, "series")["gone"]["share"] == [0.125, None]
    assert "gone" in words(console.get(f"/ui/jobs/{job.pk}/"))


def test_an_unknown_period_is_refused_by_the_chart_and_ignored_by_the_page(console, shared):
    assert "period: 'ever' is not one of 15m" in words(console.get("/ui/charts/history/?period=ever"), 400)
    assert b"/ui/charts/history/?period=6h" in console.get("/ui/?period=ever").content


def test_of_many_roles_only_those_that_are_drawn_are_read(console, lab, shared, monkeypatch):
    for name in ("2024", 'a"b.c'):
        lab.role(name)
        lab.job(role=name)
    lab.cycle()
    record_samples(timezone.now() - timedelta(minutes=minutes) for minutes in range(1, 20))
    read_whole = chart(console, "history")
    monkeypatch.setattr(history, "ROLES_READ_WHOLE", 1)
    assert chart(console, "history")["panels"] == read_whole["panels"]
    assert set(by_role(read_whole, 0, "series")["2024"]["share"][:19]) == {0.1}


def test_load_follows_utilisation_and_the_queue(console, lab, shared):
    UsageSample.objects.all().delete()
    record_samples([timezone.now() - timedelta(minutes=30)])
    lab.end(shared[0].tasks.get(), exit_code=0)
    lab.job(count=4, resources="cpus:99")
    drawn = chart(console, "load", period="1h")
    shares = {resource["name"]: resource["shares"] for resource in drawn["resources"]}
    assert shares == {"CPUs": [0.5, 0.2], "Memory": [0.4, 0.4], "GPUs": [0.625, 0.125]}
    assert (drawn["running"], drawn["waiting"]) == ([3, 2], [0, 4])
