"""What the admin's forms do in the browser before they are sent."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_findings, sign_in, watched_page
from tests.support.servers import PASSWORD


@pytest.fixture(scope="module")
def server(module_site):
    file = module_site.directory / "scenario.yaml"
    file.write_text("agents: [{name: gpu, count: 3, resources: 'cpus:4'}, {name: cpu-1, resources: 'cpus:4'}]")
    return module_site.up("--demo", "--scenario", file)


def test_rows_are_added_for_other_resources(server, page):
    sign_in(page, server.url, "admin", PASSWORD, to="/admin/tenancy/role/add/")
    page.fill("[name=name]", "cad")
    page.get_by_label("Guarantee: Memory").fill("16 GiB")
    page.get_by_role("button", name="Add another resource").click()
    page.get_by_label("Other resource", exact=True).last.fill("licences")
    page.get_by_label("Limit: other resource").last.fill("3")
    page.click("button[name=preview]")
    expect(page.get_by_role("region", name="Preview")).to_contain_text("Add role cad")
    assert accessibility_findings(page) == []
    page.click("button[name=_save]")
    page.get_by_text("Saved role cad.").wait_for()
    role = server.get("/api/roles/cad/")
    assert (role["guarantee"], role["limit"]) == ({"mem": 16384}, {"licences": 3})


def test_a_refused_booking_moves_to_the_earliest_start_with_one_click(server, page):
    server.post(
        "/api/reservations/", {"role": "default", "resources": "cpus:4", "count": 4, "end": "2098-01-01T12:00Z"}
    )
    sign_in(page, server.url, "admin", PASSWORD, to="/admin/fleet/reservation/add/?role=default")
    page.get_by_label("Amount: CPUs").fill("2")
    page.fill("[name=start]", "2098-01-01T09:00")
    page.fill("[name=end]", "2098-01-01T11:00")
    page.click("button[name=preview]")
    expect(page.get_by_role("alert")).to_contain_text("the earliest start that fits is 2098-01-01 12:00:00 UTC")
    page.wait_for_load_state()
    page.get_by_role("button", name="Move it to the earliest start").click()
    page.click("button[name=preview]")
    page.click("button[name=_save]")
    page.get_by_text("Saved reservation").wait_for()
    spans = [(row["start"], row["end"]) for row in server.get("/api/reservations/")["results"]]
    assert ("2098-01-01T12:00:00Z", "2098-01-01T14:00:00Z") in spans


def test_a_window_is_picked_by_name_and_timed_in_the_browsers_zone(server, browser, browser_errors):
    with browser.new_context(locale="en-GB", timezone_id="Asia/Tokyo") as context:
        page = watched_page(context, browser_errors)
        sign_in(page, server.url, "admin", PASSWORD, to="/admin/fleet/maintenancewindow/add/")
        page.fill("[name=agents]", "gpu-* cp")
        page.get_by_text("3 agents: gpu-1, gpu-2, gpu-3.").wait_for()
        page.get_by_role("button", name="cpu-1").click()
        page.get_by_text("4 agents:").wait_for()
        page.fill("[name=start]", "2099-01-01T09:00")
        page.click("button[name=preview]")
        page.click("button[name=_continue]")
        page.get_by_text("Saved maintenance window").wait_for()
        page.wait_for_load_state()
        assert page.input_value("[name=time_zone]") == "Asia/Tokyo"
        assert page.input_value("[name=start]") == "2099-01-01T09:00"
        page.goto(f"{server.url}/admin/fleet/maintenancewindow/")
        expect(page.locator("#result_list time")).to_have_text("1 Jan 2099, 09:00")
    (window,) = server.get("/api/maintenance/")["results"]
    assert (window["start"], len(window["agents"])) == ("2099-01-01T00:00:00Z", 4)
    assert browser_errors == []
