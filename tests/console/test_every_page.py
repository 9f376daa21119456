"""Every page of the demo in Chromium: light, dark and at a phone's width."""

import json

import pytest

from tests.support.browser import accessibility_findings, charts_drawn, sign_in
from tests.support.servers import PASSWORD, ROOT, wait_for

LIST_ADDRESSES = "import json; from tests.console.addresses import addresses; print(json.dumps(addresses()))"
RULES_OF_COLOUR = ("color-contrast", "link-in-text-block")
PHONE, DESK = {"width": 360, "height": 740}, {"width": 1360, "height": 900}
OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".scrolls:has(.stacks)")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.ariaLabel ?? "the page")"""
QUERIES = {"find": "?q=a100"} | dict.fromkeys(
    ("jobs-cancel", "jobs-priority", "agents-drain", "frameworks-teardown"), "?all=1"
)


def whole_pages(server, page):
    """Not data, files, parts of pages or redirects."""
    env = {"EVENHAND_DATA_DIR": str(server.data_dir), "PYTHONPATH": str(ROOT)}
    listed = server.site.evenhand("manage", "shell", "-v0", "-c", LIST_ADDRESSES, env=env)
    assert listed.returncode == 0, listed.stderr
    for name, path in json.loads(listed.stdout).items():
        url = server.url + path + QUERIES.get(name, "")
        reply = page.request.get(url, max_redirects=0)
        assert reply.status < 500, url
        if reply.status == 200 and reply.body().startswith(b"<!doctype html>"):
            yield url


@pytest.mark.timeout(600)
def test_no_page_has_an_error_a_serious_barrier_or_an_overflow(site, page, browser_errors):
    server = site.up("--demo")
    wait_for(lambda: server.get("/api/frameworks/")["results"][0]["tasks"], "the framework's tasks")
    sign_in(page, server.url, "admin", PASSWORD, to="/ui/find/")
    urls, problems = list(whole_pages(server, page)), []
    assert len(urls) > 35
    for url in urls:
        page.set_viewport_size(DESK)
        page.emulate_media(color_scheme="light")
        page.goto(url)
        charts_drawn(page)
        found = accessibility_findings(page)
        page.emulate_media(color_scheme="dark")
        page.set_viewport_size(PHONE)
        page.wait_for_selector("html[data-theme=dark]")
        found += accessibility_findings(page, RULES_OF_COLOUR)
        found += [f"{box} is too wide for a phone" for box in page.evaluate(OVERFLOWING)]
        problems += [f"{url}: {problem}" for problem in found + browser_errors]
        browser_errors.clear()
    assert problems == []
