"""Mesos's checks of who is calling, in Mesos's order. All of it is database work."""

from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.utils import timezone

from allocation.errors import BadInput, quoted
from cluster.cycles.changes import change
from cluster.frameworks.access import anonymous_user, has_principal
from cluster.frameworks.counts import count_call
from cluster.frameworks.models import Framework
from cluster.frameworks.news import Place
from cluster.frameworks.notices import event
from cluster.frameworks.subscriptions import Subscriber, subscribe
from cluster.gateway.wire import Refused
from cluster.mesos.master import master_info
from cluster.mesos.scheduler.calls import CHANGES, ERRANDS
from cluster.mesos.scheduler.messages import Call, CallType, Subscribe
from cluster.mesos.streams import HEARTBEAT_SECONDS
from cluster.mesos_json.loose import Json, read_json, wrapped
from cluster.tenancy import audit
from cluster.tenancy.credentials import digest_of
from cluster.tenancy.logins import HOW_TO_SIGN_IN, BadLogin, Login, log_in, log_in_by_header
from cluster.tenancy.models import Door

_NO_LOGIN = f"This needs a login. {HOW_TO_SIGN_IN}"
_FIND = f"SELECT * FROM {Framework._meta.db_table} WHERE mesos_id = %s"  # every call asks, and the ORM is slower


@dataclass(frozen=True, slots=True)
class Envelope:
    body: bytes
    authorization: str = ""
    stream_id: str = ""
    address: str = ""
    host: str = ""
    scheme: str = "http"


class Subscribed(NamedTuple):
    stream_id: str
    place: Place
    greeting: Json


class TurnedAway(NamedTuple):
    """Mesos says so on a stream that it then closes."""

    error: Json


def receive(envelope: Envelope) -> Subscribed | TurnedAway | HTTPStatus:
    """Raises `Refused`, `BadInput`, `PermissionDenied`, `BadLogin` or `Throttled`."""
    login = log_in_by_header(envelope.authorization, envelope.address) if envelope.authorization else None
    try:
        call = Call.parse(read_json(envelope.body))
    except BadInput as error:
        if login or envelope.stream_id or anonymous_user():
            raise BadInput(f"Failed to read the call: {error}") from None
        raise BadLogin(f"{_NO_LOGIN} The call cannot be read either: {error}") from None
    with audit.through(Door.MESOS):
        if call.type == CallType.SUBSCRIBE:
            return _subscribe(call.member, envelope, login)
        framework = _caller(call, envelope, login)
        count_call(str(call.type), framework.principal)
        if errand := ERRANDS.get(call.type):
            errand(framework, call.member, timezone.now())
        else:
            with change(framework.pool_id) as revision:
                CHANGES[call.type](_caller(call, envelope, login), call.member, revision, timezone.now())
    return HTTPStatus.OK if call.type == CallType.UPDATE_FRAMEWORK else HTTPStatus.ACCEPTED


def _subscribe(call: Subscribe, envelope: Envelope, login: Login | None) -> Subscribed | TurnedAway:
    if login is None and call.credentials:
        login = log_in(call.credentials[0].principal, call.credentials[0].secret, envelope.address)
    subscriber = _subscriber(envelope, login)
    if envelope.stream_id:
        raise BadInput("Subscribe calls should not include the 'Mesos-Stream-Id' header")
    principal = call.framework_info.principal
    if login and principal is not None and not has_principal(login, principal):
        raise BadInput(
            f"Authenticated principal {quoted(subscriber.user.username)} does not match principal {quoted(principal)}"
            " set in 'FrameworkInfo'"
        )
    count_call("RESUBSCRIBE" if call.framework_info.id else CallType.SUBSCRIBE)
    try:
        framework, stream_id = subscribe(call.framework_info, call.suppressed_roles, subscriber)
    except (BadInput, PermissionDenied) as refusal:
        return TurnedAway(event("ERROR", {"message": str(refusal)}))
    greeting = {
        "framework_id": wrapped(framework.mesos_id),
        "heartbeat_interval_seconds": float(HEARTBEAT_SECONDS),
        "master_info": master_info(envelope.host, envelope.scheme),
    }
    return Subscribed(stream_id, Place(framework.pk, framework.stream_digest), event("SUBSCRIBED", greeting))


def _subscriber(envelope: Envelope, login: Login | None) -> Subscriber:
    if login:
        return Subscriber(login.user, login.token.digest if login.token else "", vouched=not envelope.authorization)
    if user := anonymous_user():
        return Subscriber(user, anonymous=True, vouched=True)
    raise BadLogin(_NO_LOGIN)


def _caller(call: Call, envelope: Envelope, login: Login | None) -> Framework:
    framework = next(iter(Framework.objects.raw(_FIND, [call.framework_id])), None)
    if login is None and not (framework.vouched if framework else anonymous_user()):
        raise BadLogin(_NO_LOGIN)
    if framework is None or framework.removed_at:
        raise BadInput("Framework cannot be found")
    if login and login.user.pk != framework.owner_id:
        raise BadInput(f"Authenticated principal {quoted(login.user.username)} does not match the framework's")
    if not framework.connected:
        raise Refused(HTTPStatus.FORBIDDEN, "Framework is not subscribed")
    if not envelope.stream_id:
        raise BadInput("All non-subscribe calls should include the 'Mesos-Stream-Id' header")
    if digest_of(envelope.stream_id) != framework.stream_digest:
        raise BadInput("The stream ID included in this request didn't match the one of the framework's open stream")
    return framework
