"""An operator in Tokyo takes agents out for maintenance, then does the month's accounts. Server and agents are real."""

import csv
import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_findings, charts_drawn, sign_in, watched_page
from tests.support.servers import PASSWORD, wait_for

ZONE = "Asia/Tokyo"


@pytest.fixture(scope="module")
def server(module_site):
    server = module_site.up("--no-agent")
    server.patch("/api/policy/", {"grace": 600})
    server.post("/api/users/", {"username": "night-shift", "level": "operator", "password": PASSWORD})
    server.add_agent("gpu-1", "cpus:4;mem:8GiB;gpus:2", "rack:r7")
    server.add_agent("gpu-2", "cpus:4;mem:8GiB;gpus:2", "rack:r8")
    return server


@pytest.fixture
def page(browser, server):
    errors = []
    with browser.new_context(viewport={"width": 1360, "height": 900}, locale="en-GB", timezone_id=ZONE) as context:
        page = watched_page(context, errors)
        page.clock.install()
        sign_in(page, server.url, "night-shift", PASSWORD, to="/ui/tokens/")
        yield page
    assert errors == []


def comes_to_say(page, selector, text):
    """Runs the page's clock ahead, rather than waiting for each refresh."""
    wait_for(lambda: page.clock.fast_forward(4000) or re.search(text, page.locator(selector).inner_text()), text)


def test_a_window_is_scheduled_and_its_drain_watched(page, server, tmp_path):
    saved = tmp_path / "checkpoint"
    slow_to_stop = f"trap '' TERM; echo ready; until [ -e {saved} ]; do sleep 0.1; done; exit 1"
    job = server.submit(name="finetune", command=slow_to_stop, resources="gpus:1", constraints=["rack == r7"])
    wait_for(lambda: server.log_of(server.tasks(job)[0]))
    opens = (datetime.now(UTC) + timedelta(minutes=5)).replace(second=0, microsecond=0)

    page.get_by_role("link", name="Calendar").click()
    page.get_by_role("link", name="Schedule maintenance").click()
    page.get_by_label("Agents", exact=True).fill("gpu-*")
    page.get_by_label("From").fill(f"{opens.astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M}")
    page.get_by_label("Until").fill("2h")
    page.get_by_label("Reason").fill("New driver")
    page.keyboard.press("Enter")
    expect(page.locator(".preview")).to_contain_text("finetune")
    assert server.get("/api/maintenance/")["results"] == []
    assert accessibility_findings(page) == []
    page.get_by_role("button", name="Schedule").click()

    expect(page.get_by_role("heading", level=1)).to_have_text("Maintenance on gpu-1, gpu-2")
    (window,) = server.get("/api/maintenance/")["results"]
    assert datetime.fromisoformat(window["start"]) == opens
    comes_to_say(page, "#jobs", r"finetune[\s\S]*Stopping")
    expect(page.locator("#emptied")).to_contain_text("1 of 2")
    assert accessibility_findings(page) == []
    saved.touch()
    comes_to_say(page, "#emptied", "2 of 2")

    page.get_by_role("link", name="Cancel", exact=True).click()
    expect(page.locator(".preview")).to_contain_text("finetune")
    page.get_by_role("button", name="Cancel the window").click()
    expect(page.get_by_text("The window is cancelled.")).to_be_visible()
    server.wait_for_job(job, "failed")  # it started again, and found its file

    page.get_by_role("link", name="Audit").click()
    expect(page.locator("#trail tbody tr").first).to_contain_text(re.compile("night-shift Console.*delete", re.S))
    assert accessibility_findings(page) == []


def test_the_months_gpu_hours_are_exported(page, server):
    server.post("/api/roles/", {"name": "=1+1"})
    job = server.submit(role="=1+1", command="sleep 0.5", resources="gpus:2")
    server.wait_for_job(job, "succeeded")
    (task,) = server.tasks(job)
    ran = datetime.fromisoformat(task["ended_at"]) - datetime.fromisoformat(task["started_at"])

    page.get_by_role("link", name="Accounting").click()
    charts_drawn(page)
    expect(page.locator(".page-head")).to_contain_text(f"{ZONE} time")
    expect(page.locator("#chart-hours .legend")).to_contain_text("=1+1")
    assert accessibility_findings(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    text = download.value.path().read_text()

    (line,) = (line for line in csv.DictReader(text.splitlines()) if line["role"] == "'=1+1")
    assert line["since"].endswith("-01T00:00:00+09:00")
    assert float(line["gpu_hours"]) == pytest.approx(2 * ran / timedelta(hours=1), abs=2e-6)
    assert server.cli("usage", "--csv", "--tz", ZONE).stdout == text
    assert re.search(r"(?m)^=1\+1 +admin +0 +<0.01 ", server.cli("usage", "30d", "--by", "role,owner").stdout)


def test_the_command_rolls_and_picks_as_the_console_does(server):
    def drain(*words):
        done = server.cli("drain", "--json", *words)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    steps = drain("gpu-*", "--at-a-time", "1", "--start", "+30d", "--for", "1h", "--gap", "10m")
    assert [step["agents"] for step in steps] == [["gpu-1"], ["gpu-2"]]
    assert drain("--cancel", steps[0]["id"], "--rest") == {"cancelled": [step["id"] for step in steps]}
    window = drain("gpu-*", "--where", "rack == r8", "--start", "+30d")
    assert drain("--cancel", window["id"])["agents"] == ["gpu-2"]
    assert "no agent matches 'cpu-*'" in server.cli("drain", "cpu-*").stderr
