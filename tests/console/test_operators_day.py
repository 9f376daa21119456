"""From a waiting job to its start, in Chromium, on a real server with a real agent."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_findings, sign_in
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
