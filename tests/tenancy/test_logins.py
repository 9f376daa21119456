import base64
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db.models import F
from django.test import Client

from cluster.tenancy import throttle
from cluster.tenancy.logins import BadLogin, Throttled, log_in
from cluster.tenancy.models import AuditEntry, Token, User, WrongPassword
from cluster.tenancy.services import create_token, update_user
from tests.console.pages import words
from tests.support.people import PASSWORD

HERE, THERE = "192.0.2.1", "192.0.2.2"


def guess(name="member", address=HERE, times=throttle.MOST_FOR_A_NAME_FROM_A_SOURCE):
    for _ in range(times):
        with pytest.raises(BadLogin):
            log_in(name, "wrong", address)


def sign_in(browser, password=PASSWORD):
    return browser.post("/ui/login/", {"username": "member", "password": password})


def by_basic(path, password=PASSWORD, **headers):
    login = base64.b64encode(f"member:{password}".encode()).decode()
    return Client().get(path, headers={"Authorization": f"Basic {login}", **headers})


def test_guesses_through_any_door_close_them_all_but_not_to_tokens(member):
    assert by_basic("/state").status_code == 200
    assert "do not match" in words(sign_in(Client(), "wrong"))
    for path in ("/api/me/", "/metrics", "/state", "/master/slaves"):
        assert by_basic(path, "wrong").status_code == 401

    for response in (sign_in(Client()), by_basic("/api/me/"), by_basic("/metrics"), by_basic("/state")):
        assert response.status_code == 429
        assert 590 < int(response["Retry-After"]) <= 600
        assert "Too many wrong passwords. Try again in 10 minutes." in response.text
    assert by_basic("/api/me/", create_token(member, by=member)).status_code == 200
    assert AuditEntry.objects.get(action="user.throttle").after == {"wrong_passwords_from": "127.0.0.1"}


def test_wrong_tokens_count_for_nothing(member):
    for _ in range(10):
        assert by_basic("/api/me/", "eh_" + "x" * 43).status_code == 401
    assert not WrongPassword.objects.exists()


def test_it_passes_however_long_a_stranger_goes_on(member):
    guess()
    WrongPassword.objects.update(at=F("at") - throttle.COUNTS_FOR + timedelta(seconds=30))
    with pytest.raises(Throttled, match="in 1 minute"):
        log_in("member", "wrong", HERE)
    WrongPassword.objects.update(at=F("at") - timedelta(seconds=31))
    assert log_in("member", PASSWORD, HERE).user == member
    guess(times=1)
    assert WrongPassword.objects.count() == 1


def test_other_addresses_and_other_people_go_on(member, viewer):
    guess()
    assert log_in("member", PASSWORD, THERE).user == member
    assert log_in("viewer", PASSWORD, HERE).user == viewer


@pytest.mark.parametrize(("one", "other"), [("2001:db8::1", "2001:db8::ffff:2"), (HERE, f"::ffff:{HERE}")])
def test_one_machine_is_one_source(member, one, other):
    guess(address=one)
    with pytest.raises(Throttled):
        log_in("member", PASSWORD, other)


def test_one_address_cannot_try_everybody(member):
    for number in range(throttle.MOST_FROM_A_SOURCE):
        guess(f"user-{number}", times=1)
    with pytest.raises(Throttled):
        log_in("member", PASSWORD, HERE)


def test_many_addresses_are_stopped_too_but_not_a_browser_that_has_signed_in_before(member):
    known = Client()
    sign_in(known)
    known.post("/ui/logout/")
    for address in ("127.0.0.1", *(f"192.0.2.{number}" for number in range(5))):
        guess(address=address)
    with pytest.raises(Throttled):
        log_in("member", PASSWORD, "192.0.2.99")
    assert sign_in(Client()).status_code == 429
    assert sign_in(known).status_code == 302
    assert [sign_in(known, "wrong").status_code for _ in range(6)] == [200] * 5 + [429]


def test_a_name_that_nobody_has_is_treated_alike_and_not_stored(db):
    guess("my secret\x00")
    with pytest.raises(Throttled):
        log_in("my secret\x00", "wrong", HERE)
    assert "secret" not in str(list(WrongPassword.objects.values()))


def test_a_good_password_is_hashed_once_and_forgotten_when_it_changes(member, admin, monkeypatch):
    log_in("member", PASSWORD, HERE)
    with monkeypatch.context() as patch:
        patch.delattr("django.contrib.auth.base_user.AbstractBaseUser.check_password")
        assert log_in("member", PASSWORD, HERE).user == member
    User.objects.filter(pk=member.pk).update(is_active=False)
    with pytest.raises(BadLogin):
        log_in("member", PASSWORD, HERE)
    update_user(member, {"active": True, "password": "another one"}, by=admin)
    with pytest.raises(BadLogin):
        log_in("member", PASSWORD, HERE)


def test_a_new_password_from_an_admin_or_the_servers_shell_lifts_the_throttle(member, admin, monkeypatch):
    guess()
    update_user(member, {"password": "from the admin"}, by=admin)
    assert log_in("member", "from the admin", HERE).user == member
    guess()
    monkeypatch.setattr("getpass.getpass", lambda prompt: "from the shell")
    call_command("changepassword", "member")
    assert log_in("member", "from the shell", HERE).user == member
    assert AuditEntry.objects.values_list("door", "action", "subject")[0] == ("command", "user.update", "member")


def test_another_sites_page_cannot_use_a_browsers_basic_login(member):
    assert by_basic("/api/me/", Origin="https://elsewhere.example").status_code == 403
    assert by_basic("/api/me/", Origin="null").status_code == 403
    assert by_basic("/api/me/", Origin="http://testserver").status_code == 200


def test_a_tokens_use_is_noted_without_a_write_for_each_request(member, django_assert_num_queries):
    secret = create_token(member, by=member)
    assert Token.objects.get().last_used_at is None
    log_in("", secret, HERE)
    first = Token.objects.get().last_used_at
    with django_assert_num_queries(1):
        log_in("", secret, HERE)
    Token.objects.update(last_used_at=first - timedelta(minutes=6))
    log_in("", secret, HERE)
    assert Token.objects.get().last_used_at > first
