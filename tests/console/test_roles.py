import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from cluster.demo.framework import SimulatedFramework, Trade
from cluster.frameworks.models import Framework
from tests.console.pages import HOSTILE, markup, words


def listed(client, **query):
    return [row.use.name for row in client.get("/ui/roles/", query).context["role_rows"]]


def test_children_follow_their_parent_unless_sorted_otherwise(console, lab):
    lab.agent()
    for name in ("eng-ops", "eng/ml", "Eng"):
        lab.role(name)
    lab.job(role="eng-ops", count=3)
    lab.job(role="eng/ml")
    lab.cycle()
    assert listed(console) == ["Eng", "default", "eng", "eng/ml", "eng-ops"]
    assert listed(console, ordering="-share")[:3] == ["eng-ops", "eng", "eng/ml"]
    assert listed(console, within="eng") == ["eng", "eng/ml"]
    assert "'size' is not one of weight, share" in words(console.get("/ui/roles/?ordering=size"), 400)


def test_a_role_shows_use_against_quota(console, lab):
    lab.agent()
    lab.role("eng", guarantee="cpus:2", limit="cpus:4;gpus:0")
    lab.role("eng/ml")
    lab.job(role="eng/ml", count=5, resources="cpus:1;mem:1GiB")
    lab.cycle()
    page = words(console.get("/ui/roles/eng/"))
    assert "Dominant share 50% CPUs Tasks running 4 Tasks waiting 1" in page
    assert "CPUs Dominant 4 2 4 50% Borrows 2 Memory 4 GiB None None 12% GPUs 0 None 0 0%" in page
    tree = console.get("/ui/roles/")
    assert 'aria-label="Holds 4 CPUs, 50% of the cluster; guarantee 2 CPUs; limit 4 CPUs"' in markup(tree)
    assert "At limit: 4 CPUs Borrows 2 CPUs Also: limit 0 GPUs" in words(tree)


def test_quota_warnings_show_on_their_role(console, lab):
    lab.agent()
    lab.role("eng", guarantee="cpus:9")
    warning = "Guarantees add up to 9 CPUs, but the cluster has 8 CPUs."
    assert warning in words(console.get("/ui/roles/"))
    assert warning in words(console.get("/ui/roles/eng/"))
    assert warning not in words(console.get("/ui/roles/default/"))


LENDING = {
    "free room covers the idle guarantee": ({"a": 4}, {"a": 1, "other": 4}, {"a": (0, 3, 0)}),
    "a full cluster has it all": ({"a": 4}, {"a": 1, "other": 7}, {"a": (0, 3, 3)}),
    "two lend in proportion": ({"a": 2, "b": 6}, {"other": 4}, {"a": (0, 2, 1), "b": (0, 6, 3)}),
    "one borrows from another": ({"a": 4, "b": 4}, {"a": 7}, {"a": (3, 0, 0), "b": (0, 4, 3)}),
    "a parent's counts once": ({"a": 4, "a/x": 4}, {"other": 6}, {"a": (0, 4, 2), "a/x": (0, 4, 2)}),
    "more than the cluster has is not lent": ({"a": 100}, {}, {"a": (0, 100, 0)}),
}


@pytest.mark.parametrize(("guarantees", "running", "expected"), LENDING.values(), ids=list(LENDING))
def test_what_is_borrowed_idle_and_lent(console, lab, guarantees, running, expected):
    lab.agent()
    lab.role("other")
    for name, cpus in guarantees.items():
        lab.role(name, guarantee={"cpus": cpus})
    for name, count in running.items():
        lab.job(role=name, count=count)
    lab.cycle()
    for name, figures in expected.items():
        balance = console.get(f"/ui/roles/{name}/").context["resources"][0].balance
        assert tuple(amount / 1000 for amount in balance) == figures


def test_use_by_owner_counts_the_subtree(console, lab, member):
    lab.agent()
    lab.role("eng/ml")
    lab.job(role="eng", count=2)
    lab.job(by=member, role="eng/ml", count=7)
    lab.job(count=1, resources="cpus:99")
    lab.cycle()
    assert "member 75% 6 CPUs 6 1 admin 25% 2 CPUs 2 0" in words(console.get("/ui/roles/eng/"))


def test_a_hostile_name_stays_text(console, lab):
    lab.agent()
    lab.role(f"{HOSTILE}/child", limit="cpus:0")
    lab.job(name=HOSTILE, role=f"{HOSTILE}/child")
    for page in ("roles/", f"roles/{HOSTILE}/", f"roles/{HOSTILE}/child/?edit&limit.cpus=1", f"delete-role/{HOSTILE}/"):
        text = markup(console.get(f"/ui/{page}"))
        assert ("&lt;img" in text, "<img/" in text) == (True, False)


@pytest.mark.parametrize("page", ["roles/", "roles/eng/", "roles/eng/?edit&weight=2"])
def test_queries_do_not_grow_with_the_roles(console, lab, page):
    def queries(teams):
        for team in teams:
            lab.role(f"eng/team-{team}", guarantee="cpus:1")
            lab.job(role=f"eng/team-{team}", count=3)
        lab.cycle()
        with CaptureQueriesContext(connection) as made:
            markup(console.get(f"/ui/{page}"))
        return len(made)

    lab.agent()
    assert queries(range(3)) >= queries(range(3, 9))


def test_a_framework_is_an_owner_too(console, lab):
    lab.agent()
    lab.role("eng")
    crawler = SimulatedFramework(Trade("crawler", "eng", 2, "cpus:1;mem:1GiB", "sleep infinity"), lab.admin)
    lab.cycle()
    crawler.take_turn(timezone.now())
    lab.cycle()
    page = console.get("/ui/roles/eng/")
    assert "crawler Framework 25% 2 CPUs, 2 GiB of memory 2 0" in words(page)
    assert f'href="/ui/frameworks/{Framework.objects.get().pk}/"' in markup(page)
