"""Who may subscribe and call, and what becomes of a framework that goes away."""

import base64
from datetime import timedelta

import pytest
from django.utils import timezone

from allocation.errors import BadInput
from cluster.frameworks.models import Framework, Offer
from cluster.frameworks.presence import LEASE, Keeper
from cluster.mesos.scheduler.reception import Subscribed
from cluster.tenancy.models import AuditEntry, Role
from cluster.tenancy.services import create_token
from tests.mesos.scheduler.stage import Inside, bearer, end, post, task_row
from tests.support.people import PASSWORD
from tests.support.schedulers import subscription, task, value


def test_a_subscription_is_greeted_and_audited(scheduler):
    greeting = scheduler.greeting["subscribed"]
    assert (greeting["heartbeat_interval_seconds"], greeting["master_info"]["version"]) == (15, "1.11.0")
    assert (scheduler.row.principal, scheduler.row.roles, scheduler.row.state) == ("member", ["eng"], "connected")
    entry = AuditEntry.objects.get(action="framework.subscribe")
    assert (entry.actor, entry.door) == ("member", "mesos")


def test_the_star_is_the_default_role_and_is_echoed_as_it_was_written(admin, agent):
    for written in ("*", "default"):
        scheduler = Inside(admin, "MULTI_ROLE", roles=written)
        assert scheduler.row.roles == ["default"]
        assert scheduler.offer(agent)["allocation_info"] == {"role": written}


def test_a_role_is_made_below_the_logins_own(member):
    Inside(member, role="eng/etl/nightly")
    assert Role.objects.get(name="eng/etl/nightly").parent.name == "eng/etl"
    assert AuditEntry.objects.filter(action="role.create", actor="member").count() == 2


TURNED_AWAY = {
    "another's role": ((), {"role": "sales"}, "may not run jobs in the role 'sales'"),
    "no role, for a login outside the default": ((), {}, "may not run jobs in the role 'default'"),
    "one forbidden role of two": (("MULTI_ROLE",), {"roles": ["eng/new", "ops"]}, "role 'ops'"),
    "a bad role": ((), {"role": "eng/../x"}, "not a role name"),
    "a role with a space": ((), {"role": "eng "}, "cannot have spaces"),
    "roles without the capability": ((), {"roles": ["eng"]}, "needs the capability MULTI_ROLE"),
    "role with the capability": (("MULTI_ROLE",), {"role": "eng"}, "cannot go with"),
    "a repeated role": (("MULTI_ROLE",), {"roles": ["eng", "eng"]}, "twice"),
    "a suppressed role that it lacks": ((), {"role": "eng/new", "suppressed_roles": ["eng"]}, "suppressed_roles"),
    "a bad id": ((), {"role": "eng", "id": "a/b"}, "not an id"),
}


@pytest.mark.parametrize(("capabilities", "info", "words"), TURNED_AWAY.values(), ids=list(TURNED_AWAY))
def test_a_refusal_is_an_error_event_and_leaves_nothing(member, capabilities, info, words):
    outcome, _ = post(subscription(*capabilities, **info), bearer(member))
    assert words in outcome.error["error"]["message"]
    assert not Framework.objects.exists()
    assert sorted(Role.objects.values_list("name", flat=True)) == ["default", "eng"]


def test_a_viewer_cannot_subscribe_even_to_no_role(viewer):
    with pytest.raises(BadInput, match="takes the level member"):
        Inside(viewer, "MULTI_ROLE")


def test_a_subscription_that_contradicts_itself_or_its_login_is_a_400(member):
    login = bearer(member)
    assert post(subscription(role="eng"), login, "a-stream")[0] == 400
    assert post(subscription(role="eng", principal="admin"), login)[0] == 400
    assert post(subscription(role="eng", id="a") | {"framework_id": value("b")}, login)[0] == 400
    assert post({"type": "SUBSCRIBE", "subscribe": {"framework_info": {"name": "x"}}}, login) == (
        400,
        "Failed to read the call: subscribe.framework_info.user: is required",
    )


def test_json_is_read_loosely(member):
    info = {"roles": "eng", "checkpoint": "true", "failover_timeout": "7.5", "unheard_of": 1, "hostname": None}
    row = Inside(member, "MULTI_ROLE", "TELEPATHY", **info).row
    assert (row.roles, row.capabilities, row.failover_timeout) == (["eng"], ["MULTI_ROLE"], 7.5)
    assert row.info["checkpoint"] is True


@pytest.mark.parametrize("kind", ["token", "password"])
def test_a_login_in_the_body_lets_the_stream_id_vouch(member, kind):
    secret = create_token(member, by=member) if kind == "token" else PASSWORD
    outcome, _ = post(subscription(role="eng", credentials=[{"principal": "member", "secret": secret}]))
    revive = {"type": "REVIVE", "framework_id": outcome.greeting["subscribed"]["framework_id"]}
    assert [post(revive, "", stream_id)[0] for stream_id in (outcome.stream_id, "another", "")] == [202, 400, 400]
    assert secret not in str([list(rows.objects.values()) for rows in (Framework, AuditEntry)])


def test_wrong_passwords_are_throttled_in_the_body_and_in_the_header(member):
    wrong = subscription(role="eng", credentials={"principal": "member", "secret": "a guess"})
    statuses = [post(wrong)[0] for _ in range(30)]
    assert (statuses[0], statuses[-1]) == (401, 429)
    assert post(subscription(role="eng"), f"Basic {base64.b64encode(f'member:{PASSWORD}'.encode()).decode()}")[0] == 429


def test_without_a_login_only_the_anonymous_account_gets_in(member, settings):
    toil = subscription(role="eng", principal="toil")
    assert [post(body)[0] for body in (toil, {}, {"type": "REVIVE", "framework_id": value("x")})] == [401] * 3
    settings.ANONYMOUS_USER = "member"
    assert isinstance(post(toil)[0], Subscribed)
    assert (Framework.objects.get().owner, Framework.objects.get().principal) == (member, "toil")
    assert "may not run" in post(subscription(role="sales"))[0].error["error"]["message"]
    assert post(toil, "Bearer eh_wrong")[0] == 401


def test_calls_are_checked_in_mesoss_order(scheduler, admin):
    login, stream = scheduler.authorization, scheduler.stream_id
    revive = {"type": "REVIVE", "framework_id": value(scheduler.id)}
    assert post(revive, login, stream)[0] == 202
    assert post(revive, "", stream)[0] == 401
    for body in ({"type": "REVIVE"}, revive | {"type": "DANCE"}, revive | {"type": "KILL"}, [revive]):
        assert post(body, login, stream)[0] == 400
    assert post(revive | {"framework_id": value("x")}, login, stream) == (400, "Framework cannot be found")
    assert "does not match" in post(revive, bearer(admin), stream)[1]
    assert [post(revive, login, wrong)[0] for wrong in ("", "stale")] == [400, 400]
    scheduler.hang_up()
    assert post(revive, login, "")[0] == 403


def test_failing_over_voids_the_old_stream_and_its_offers(scheduler, member, agent):
    offer = scheduler.offer(agent)
    successor = Inside(member, id=scheduler.id, role="eng/new", user="other", checkpoint=True)
    assert scheduler.read() == [{"type": "ERROR", "error": {"message": "Framework failed over"}}]
    scheduler.call("REVIVE", expect=400)
    scheduler.hang_up()
    row = successor.row
    assert (row.connected, row.roles, row.info["user"], row.info["checkpoint"]) == (True, ["eng/new"], "", False)
    successor.launch(offer, task("late", offer))
    assert successor.verdicts() == [("late", "TASK_LOST", "REASON_INVALID_OFFERS")]


def test_an_id_is_adopted_but_never_taken_from_another_login_or_brought_back(member, admin):
    scheduler = Inside(member, role="eng", id="from-the-old-master-0007")
    with pytest.raises(BadInput, match="principal"):
        Inside(admin, role="eng", id=scheduler.id)
    scheduler.call("TEARDOWN")
    assert scheduler.read() == []
    with pytest.raises(BadInput, match=r"^Framework has been removed$"):
        Inside(member, role="eng", id="from-the-old-master-0007")


def test_without_a_failover_timeout_hanging_up_is_a_teardown(member, agent):
    scheduler = Inside(member, role="eng")
    offer = scheduler.offer(agent)
    scheduler.launch(offer, task("one", offer))
    scheduler.offer(agent)
    scheduler.hang_up()
    assert (scheduler.row.state, task_row("one").stop_cause, Offer.objects.count()) == ("removed", "cancel", 0)
    end("one", exit_code=143, stopped=True)
    assert (task_row("one").job.launch.state, scheduler.row.updates.count()) == ("TASK_KILLED", 0)


def rounds(keeper, start, seconds, digests=()):
    for second in range(0, seconds + 1, 5):
        keeper.make_round(digests, start + timedelta(seconds=second))


def test_a_framework_that_stays_away_too_long_is_removed(scheduler):
    scheduler.hang_up()
    keeper, now = Keeper(), timezone.now()
    rounds(keeper, now, 55)
    assert scheduler.row.state == "disconnected"
    rounds(keeper, now + timedelta(seconds=60), 5)
    assert scheduler.row.state == "removed"


@pytest.mark.parametrize("restarted", [True, False])
def test_time_without_a_server_does_not_count(scheduler, restarted):
    scheduler.hang_up()
    keeper, later = Keeper(), timezone.now() + timedelta(hours=1)
    if not restarted:
        keeper.make_round((), timezone.now())
    rounds(keeper, later, 55)
    assert scheduler.row.state == "disconnected"


def test_a_stream_whose_server_died_is_given_up_and_its_framework_is_waited_for(member, agent):
    held, orphan = Inside(member, role="eng"), Inside(member, role="eng")
    orphan.offer(agent)
    keeper, now = Keeper(), timezone.now()
    rounds(keeper, now, LEASE.seconds + 5, [held.place.digest])
    assert (held.row.state, orphan.row.state, Offer.objects.count()) == ("connected", "disconnected", 0)
    assert orphan.row.patience == 600


UNDOINGS = {
    "its token is revoked": (lambda user: user.tokens.all().delete(), "no longer good"),
    "its token expires": (lambda user: user.tokens.update(expires_at=timezone.now()), "no longer good"),
    "it loses the role": (lambda user: user.roles.clear(), "may not run"),
    "it is switched off": (lambda user: type(user).objects.update(is_active=False), "switched off"),
}


@pytest.mark.parametrize(("undo", "words"), UNDOINGS.values(), ids=list(UNDOINGS))
def test_a_stream_does_not_outlast_its_login(scheduler, member, undo, words):
    undo(member)
    Keeper().make_round([scheduler.place.digest], timezone.now())
    assert words in scheduler.read()[0]["error"]["message"]
    assert scheduler.row.state == "disconnected"


def test_a_framework_that_falls_far_behind_loses_its_stream(scheduler, monkeypatch):
    monkeypatch.setattr("cluster.frameworks.presence.MOST_UNSENT_NOTICES", 1)
    for state in ("connected", "disconnected"):
        scheduler.call("RECONCILE", {"tasks": {"task_id": value("x")}})
        Keeper().make_round([scheduler.place.digest], timezone.now())
        assert scheduler.row.state == state
    assert not scheduler.row.notices.exists()


def test_suppress_and_revive_take_roles_and_a_strange_one_voids_the_call(member, agent):
    scheduler = Inside(member, "MULTI_ROLE", roles=["eng", "eng/a"], suppressed_roles=["eng/a"])
    scheduler.decline(scheduler.offer(agent), 3600)
    for call, roles, suppressed, filters in (
        ("SUPPRESS", ["eng", "sales"], ["eng/a"], 1),
        ("SUPPRESS", None, ["eng", "eng/a"], 1),
        ("REVIVE", "eng/a", ["eng"], 1),
        ("REVIVE", [], [], 0),
    ):
        scheduler.call(call, {"roles": roles})
        assert (scheduler.row.suppressed, len(scheduler.refused())) == (suppressed, filters)


def test_an_update_rescinds_the_offers_of_dropped_roles(member, agent):
    scheduler = Inside(member, "MULTI_ROLE", roles=["eng", "eng/a"])
    dropped, _ = scheduler.offer(agent, role="eng"), scheduler.offer(agent, role="eng/a")

    def update(expect, **info):
        given = subscription("MULTI_ROLE", **{"id": scheduler.id, "roles": ["eng/a"]} | info)
        scheduler.call("UPDATE_FRAMEWORK", given["subscribe"], expect)

    for fixed in ({"id": "x"}, {"user": "x"}, {"principal": "x"}, {"checkpoint": True}):
        update(400, **fixed)
    update(403, roles=["sales"])
    update(200, name="renamed")
    assert (scheduler.row.name, scheduler.row.roles, scheduler.row.offers.count()) == ("renamed", ["eng/a"], 1)
    assert scheduler.read() == [{"type": "RESCIND", "rescind": {"offer_id": dropped["id"]}}]


@pytest.mark.parametrize(
    ("name", "principal", "is_let_in"),
    [
        ("etl", "etl", True),
        ("etl", "member", True),
        ("etl", "other", False),
        ("Admin", "Admin", False),
        ("", "", False),
    ],
)
def test_the_name_sent_with_a_token_may_be_the_principal_unless_it_is_anothers(
    member, admin, name, principal, is_let_in
):
    credentials = {"principal": name, "secret": create_token(member, by=member)}
    outcome, _ = post(subscription(role="eng", principal=principal, credentials=credentials))
    assert isinstance(outcome, Subscribed) if is_let_in else outcome == 400
    assert [(one.owner, one.principal) for one in Framework.objects.all()] == [(member, principal)] * is_let_in
