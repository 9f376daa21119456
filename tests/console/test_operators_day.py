"""An operator's day in Chromium, on a real server with a real agent."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_findings, charts_drawn, sign_in
from tests.support.servers import PASSWORD, wait_for


@pytest.fixture(scope="module")
def server(module_site):
    server = module_site.up("--no-agent")
    server.add_agent("node-1", "cpus:8")
    return server


def test_find_a_waiting_job_read_why_preview_the_remedy_save_it_and_see_the_job_start(server, page):
    server.post("/api/roles/", {"name": "eng", "limit": "cpus:2"})
    job = server.submit(name="survey", role="eng", count=4, gang=True, command="exec sleep 600")

    sign_in(page, server.url, "admin", PASSWORD, to="/ui/jobs/")
    page.get_by_role("link", name="Waiting").first.click()
    page.wait_for_url("**state=waiting*")
    page.get_by_role("link", name="survey").first.click()
    expect(page.get_by_role("main")).to_contain_text("eng is limited to 2 CPUs")
    page.get_by_role("link", name="Preview this").first.click()

    preview = page.get_by_role("region", name="Preview")
    expect(preview).to_be_focused()
    for words in ("2 CPUs → 4 CPUs", "4 tasks would start", "0 would be evicted", "survey", "0% → 50%"):
        expect(preview).to_contain_text(words)
    assert accessibility_findings(page) == []
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (server.job(job)["state"], server.get("/api/roles/eng/")["limit"]) == ("waiting", {"cpus": 2})

    page.get_by_role("button", name="Save").press("Enter")
    page.wait_for_url(f"{server.url}/ui/jobs/{job}/")
    expect(page.get_by_text("Saved role eng.")).to_be_visible()
    expect(page.locator(".page-head .badge.running")).to_be_visible()
    wait_for(lambda: len(server.tasks(job, "running")) == 4)


def test_a_change_made_while_a_form_is_open_is_shown_and_kept(server, page):
    server.post("/api/roles/", {"name": "ops"})
    sign_in(page, server.url, "admin", PASSWORD, to="/ui/roles/ops/")
    page.get_by_role("link", name="Edit quota").click()
    page.get_by_label("Limit: Memory").fill("16 GiB")
    server.patch("/api/roles/ops/", {"weight": 3})
    page.get_by_label("Limit: Memory").press("Enter")

    expect(page.get_by_role("alert")).to_contain_text("weight: 1 → 3")
    expect(page.get_by_label("Limit: Memory")).to_have_value("16 GiB")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved role ops.")).to_be_visible()
    role = server.get("/api/roles/ops/")
    assert (role["weight"], role["limit"]) == (3, {"mem": 16384})


def test_schedule_a_window_watch_the_drain_and_export_the_months_gpu_hours(server, page, browser_errors):
    server.add_agent("gpu-1", "cpus:2;gpus:2")
    server.post("/api/roles/", {"name": "=1+1"})
    server.patch("/api/policy/", {"grace": 600})
    release = server.site.new_path("release")
    lingering = f"trap '' TERM; echo ready; until [ -e {release} ]; do sleep 0.1; done"
    job = server.submit(name="train", role="=1+1", resources="cpus:1;gpus:2", command=lingering)
    wait_for(lambda: "ready" in server.log_of(server.tasks(job)[0]))

    sign_in(page, server.url, "admin", PASSWORD, to="/ui/calendar/")
    page.get_by_role("link", name="Schedule maintenance").click()
    page.get_by_label("Agents", exact=True).fill("gpu-*")
    page.get_by_label("Until").fill("soon")
    page.get_by_role("button", name="Preview").press("Enter")
    expect(page.locator("[name=end][aria-invalid]")).to_be_focused()
    assert "400" in browser_errors.pop()
    page.get_by_label("Until").fill("2h")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("1 would be evicted")
    page.get_by_role("button", name="Schedule").click()

    expect(page.locator("#emptied")).to_contain_text("0 of 1")
    expect(page.locator(f"#job-{job}")).to_contain_text("Stopping")
    assert accessibility_findings(page) == []
    release.touch()
    expect(page.locator("#emptied")).to_contain_text("1 of 1")

    page.route("**/charts/hours/*", lambda route: route.fulfill(status=503), times=1)
    page.get_by_role("link", name="Accounting").click()
    expect(page.locator(".chart[data-state=failed]")).to_contain_text("Trying again")
    assert "503" in browser_errors.pop()
    charts_drawn(page)
    with page.expect_download() as export:
        page.get_by_role("link", name="Export CSV").click()
    lines = csv.DictReader(export.value.path().read_text(encoding="utf-8-sig").splitlines())
    [line] = [line for line in lines if float(line["gpu_hours"])]
    assert line["role"] == "'=1+1"
    assert float(line["gpu_hours"]) == pytest.approx(2 * float(line["cpu_hours"]), abs=2e-6)
