"""What holds for every page: signing in, the policy, bad addresses, and people's text staying text."""

import re
from datetime import timedelta

import pytest
from django.template.loader import render_to_string
from django.test import Client
from django.utils import timezone

from cluster.fleet.services import create_reservation
from cluster.fleet.services.rolling import create_rolling
from cluster.tenancy.installation import installation
from cluster.tenancy.models import Installation
from cluster.tenancy.services import create_token
from tests.console.addresses import addresses
from tests.console.pages import HOSTILE, HOSTILE_AGENT, markup, words
from tests.support.people import PASSWORD


@pytest.fixture
def urls(lab):
    """Every route that needs a login, by its name, on a cluster whose every name looks like markup."""
    lab.agent(HOSTILE_AGENT, "cpus:8;gpus:2;<i>:3", {"gpu_model": HOSTILE, "items": HOSTILE})
    lab.role(HOSTILE, guarantee="cpus:100")
    job = lab.job(name=HOSTILE, role=HOSTILE, command=HOSTILE, env={"items": HOSTILE}, count=3, resources="gpus:1")
    lab.cycle()
    soon = (timezone.now() + timedelta(hours=5)).isoformat()
    create_rolling({"agents": [HOSTILE_AGENT], "start": soon, "each": "1h", "reason": HOSTILE}, by=lab.admin)
    create_reservation({"role": HOSTILE, "agent": HOSTILE_AGENT, "resources": "<i>:1"}, by=lab.admin)
    create_token(lab.admin, by=lab.admin, name=HOSTILE)
    lab.framework(name=HOSTILE)
    lab.role(f"{HOSTILE}/unused")
    return addresses(jobs=job.pk)


def test_a_viewer_is_shown_no_link_that_they_may_not_follow(urls, signed_in, viewer):
    client = signed_in(viewer)
    pages = [client.get(url) for url in urls.values()]
    links = {link for page in pages if page.status_code == 200 for link in re.findall('href="(/[^"#]*)', page.text)}
    refused = {url for url, page in zip(urls.values(), pages, strict=True) if page.status_code == 403}
    assert refused
    assert not {link for link in links if link.partition("?")[0] in refused or link.startswith("/admin/")}


def test_pages_are_guarded_and_keep_names_as_text(urls, console):
    for name, url in urls.items():
        response = console.get(url, follow=True)
        assert response.status_code == 200, name
        assert "script-src 'self';" in response["Content-Security-Policy"]
        assert "no-store" in response["Cache-Control"]
        if response["Content-Type"].startswith("text/html"):
            assert not re.search(r"<img/|<b>|<i>", markup(response)), name
            assert not re.search(r"""(src|href)=["']?(https?:)?//""", markup(response)), name
    assert HOSTILE in words(console.get(urls["job"]))
    assert HOSTILE_AGENT in words(console.get(urls["agent"]))


@pytest.mark.parametrize("value", ["\x00", "-1", "9" * 30, "<b>", ",", "1e999"])
def test_no_query_string_breaks_a_page(urls, console, value):
    names = "page ordering state search within role agent owner constraint since period model attempt offset job index"
    names += " until tz by depth resource span kind door action agents id"
    for name, url in urls.items():
        assert console.get(url, dict.fromkeys(names.split(), value)).status_code in (200, 302, 400, 404), name
    for parameter in ("period", "since", "tz", "by", "depth", "role", "owner", "resource"):
        assert console.get(urls["accounting"], {parameter: value}).status_code in (200, 400), parameter
    for url in (urls["jobs"], urls["agents"], urls["roles"], urls["job"], urls["accounting"], urls["tokens"]):
        for parameter in ("page", "ordering", "state"):
            assert console.get(url, {parameter: value}).status_code in (200, 400), (url, parameter)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/ui/jobs/7/", "There is no job 7"),
        (f"/ui/tasks/{'9' * 30}/", "There is no task 999"),
        ("/ui/jobs/seven/", "There is no page at this address"),
        ("/ui/roles/Default/", "There is no role 'Default'; did you mean 'default'?"),
        ("/ui/agents/%00/", r"There is no agent '\x00'"),
        ("/nowhere", "There is no page at this address"),
    ],
)
def test_what_is_missing_is_named(console, url, cause):
    assert cause in words(console.get(url), 404)


def test_the_page_for_a_failure_needs_no_database():
    assert "Something went wrong" in render_to_string("500.html")


def test_one_login_serves_console_and_admin(client, admin):
    response = client.post("/ui/login/", {"username": "admin", "password": PASSWORD, "next": "/ui/jobs/"})
    assert response.url == "/ui/jobs/"
    assert client.get("/admin/").status_code == 200

    assert client.get("/ui/logout/").status_code == 405
    assert client.post("/ui/logout/").url == "/ui/login/"
    assert client.get("/ui/").status_code == client.get("/admin/").status_code == 302


def test_a_wrong_password_keeps_the_username(client, admin):
    response = client.post("/ui/login/", {"username": "admin", "password": "wrong"})
    assert "do not match" in words(response)
    assert 'value="admin"' in markup(response)
    assert client.get("/ui/").status_code == 302


def test_signing_in_never_leads_to_another_site(client, admin):
    response = client.post("/ui/login/", {"username": "admin", "password": PASSWORD, "next": "https://example.org/"})
    assert response.url == "/ui/"


def test_an_action_needs_the_forms_token(lab, admin):
    job, client = lab.job(), Client(enforce_csrf_checks=True)
    client.force_login(admin)
    assert "That form has expired" in words(client.post(f"/ui/jobs/{job.pk}/cancel/"), 403)
    job.refresh_from_db()
    assert job.state == "waiting"


def test_only_the_demo_is_called_one(console):
    installation()
    assert "This is a demo" not in words(console.get("/ui/"))
    Installation.objects.update(demo=True)
    assert "This is a demo" in words(console.get("/ui/"))


def test_a_refusal_keeps_the_menu(signed_in, viewer):
    for address, status in (("/ui/jobs/404/", 404), ("/ui/audit/", 403)):
        assert 'aria-label="Console"' in markup(signed_in(viewer).get(address), status)
