import base64

import pytest
from django.test import Client

from cluster.tenancy.services import create_join_token, create_token
from tests.rest.stage import reply
from tests.support.people import PASSWORD


def me(header):
    return Client().get("/api/me/", headers={"Authorization": header})


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def test_a_token_goes_as_bearer_or_as_the_password_in_basic(member):
    token = create_token(member, by=member)
    for header in (f"Bearer {token}", f"bearer  {token} ", basic(f"member:{token}"), basic(f":{token}")):
        assert reply(me(header))["username"] == "member"


def test_the_name_in_basic_gives_no_rights(member, admin):
    assert reply(me(basic(f"admin:{create_token(member, by=member)}")))["level"] == "member"


def test_a_password_goes_only_in_basic_and_with_its_own_name(member):
    assert reply(me(basic(f"member:{PASSWORD}")))["username"] == "member"
    for header in (basic(f":{PASSWORD}"), basic(f"nobody:{PASSWORD}"), basic("member:wrong"), "Bearer correct"):
        assert me(header).status_code == 401


@pytest.mark.parametrize("header", ["Bearer", "Bearer a b", "Token x", "Basic a", "Basic é", "Bearer é\0", "x" * 9000])
def test_a_malformed_header_is_a_401(db, header):
    assert reply(me(header), 401)["detail"]


def test_a_join_token_is_told_apart(admin):
    assert "join token" in reply(me(f"Bearer {create_join_token(by=admin)}"), 401)["detail"]


def test_a_wrong_token_is_refused_even_with_a_session(signed_in, admin):
    assert signed_in(admin).get("/api/me/", headers={"Authorization": "Bearer eh_wrong"}).status_code == 401


def test_a_browser_session_reads_but_needs_its_csrf_token_to_write(admin):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(admin)
    assert reply(browser.get("/api/me/"))["username"] == "admin"
    role = {"data": {"name": "eng"}, "content_type": "application/json"}
    assert "CSRF" in reply(browser.post("/api/roles/", **role), 403)["detail"]
    browser.cookies["csrftoken"] = "a" * 32
    assert reply(browser.post("/api/roles/", **role, headers={"X-CSRFToken": "a" * 32}), 201)["name"] == "eng"


def test_replies_are_not_cached(api):
    assert "no-store" in api.post("/api/tokens/")["Cache-Control"]
