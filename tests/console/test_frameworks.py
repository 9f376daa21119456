import pytest

from cluster.frameworks.models import Framework
from tests.console.pages import markup, words


@pytest.fixture
def framework(lab, member):
    """It runs two tasks on one agent, has declined the rest of that, and holds an offer of another."""
    lab.agent("node-1", "cpus:4;mem:4GiB")
    framework = lab.framework("eng", by=member)
    lab.agent("node-2", "cpus:3;mem:3GiB")
    lab.cycle()
    return framework


def test_with_none_the_list_says_how_to_connect_one(console):
    assert "http://testserver/api/v1/scheduler" in words(console.get("/ui/frameworks/"))


def test_list_and_page_show_what_it_holds_is_offered_and_has_declined(console, framework):
    listed = words(console.get("/ui/frameworks/"))
    assert "All 1 Connected 1 Disconnected 0 Removed 0" in listed
    assert "spark Connected eng member 2 2 CPUs, 2 GiB of memory 1 " in listed
    assert "Nothing matches" in words(console.get("/ui/frameworks/?role=sales"))

    page = words(console.get(f"/ui/frameworks/{framework.pk}/"))
    assert "Tasks 2 Holding 2 CPUs, 2 GiB of memory Open offers 1 Of 3 CPUs, 3 GiB of memory Filters 1" in page
    assert "TASK_RUNNING Running eng node-1" in page
    assert "Made node-2 eng 3 CPUs, 3 GiB of memory" in page
    assert "Lapses node-1 eng 2 CPUs, 2 GiB of memory in " in page


def test_its_tasks_are_jobs_that_name_it(console, lab, framework):
    lab.job(name="plain")
    link, job = f'href="/ui/frameworks/{framework.pk}/"', framework.tasks.first().pk
    assert markup(console.get("/ui/jobs/")).count(link) == 2
    assert "plain" not in words(console.get("/ui/jobs/", {"framework": framework.pk}))
    page = markup(console.get(f"/ui/jobs/{job}/"))
    assert link in page
    assert "Resubmit" not in page
    assert "only the framework can launch" in words(console.get(f"/ui/jobs/{job}/resubmit/"), 400)


def test_its_owner_tears_it_down_after_seeing_the_damage(signed_in, member, outsider, framework):
    page, url = f"/ui/frameworks/{framework.pk}/", f"/ui/frameworks/{framework.pk}/teardown/"
    stranger, owner = signed_in(outsider), signed_in(member)
    assert url not in markup(stranger.get(page))
    assert stranger.get(url).status_code == stranger.post(url).status_code == 403

    question = words(owner.get(url))
    assert "2 tasks will get SIGTERM" in question
    assert "1 open offer will be taken back" in question
    after = owner.post(url, follow=True)
    assert "spark is torn down." in words(after)
    assert "member tore it down" in words(after)
    assert url not in markup(after)
    assert not framework.tasks.filter(job__cancelled_at=None).exists()
    assert "had already been removed" in words(owner.post(url, follow=True))


def test_many_are_torn_down_at_once_but_not_another_persons(signed_in, lab, member, viewer, framework):
    second, anothers = lab.framework("eng", tasks=0, by=member, name="flink"), lab.framework(tasks=0, name="storm")
    owner, url = signed_in(member), "/ui/frameworks/teardown/"
    assert url in markup(owner.get("/ui/frameworks/"))
    assert url not in markup(signed_in(viewer).get("/ui/frameworks/"))
    question = words(owner.get(url, {"all": 1}))
    for sentence in ("Tear down 2 frameworks?", "2 tasks will get SIGTERM", "1 other framework that you picked"):
        assert sentence in question
    after = owner.post(url, {"ids": f"{framework.pk} {second.pk} {anothers.pk}"}, follow=True)
    assert "2 frameworks are torn down." in words(after)
    assert list(Framework.objects.filter(removed_at=None)) == [anothers]
