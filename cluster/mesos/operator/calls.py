"""What v0 routes and v1 calls share: who is calling, what a failure is answered with, and a few deeds."""

import logging
from http import HTTPStatus
from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError

from allocation.errors import BadInput, quoted
from allocation.marks import principal_in
from cluster.fleet import services
from cluster.frameworks.access import anonymous_user, has_principal
from cluster.frameworks.services import teardown
from cluster.gateway.wire import Refused
from cluster.mesos.operator.agents import find_agent
from cluster.mesos.operator.frameworks import find_framework
from cluster.mesos.streams import CHALLENGE, Headers
from cluster.mesos_json.resources import allocation_roles, parse_parcel
from cluster.tenancy.logins import HOW_TO_SIGN_IN, BadLogin, Login, Throttled, log_in_by_header
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import require

logger = logging.getLogger(__name__)

FAILURES = (Refused, BadLogin, Throttled, PermissionDenied, BadInput, OperationalError, InterfaceError)


class Caller(NamedTuple):
    user: User
    login: Login | None

    @property
    def is_anonymous(self) -> bool:
        return self.login is None


class Failure(NamedTuple):
    status: HTTPStatus
    text: str
    headers: Headers = {}


def log_in(authorization: str, address: str, *, from_a_page: bool = False) -> Caller:
    """A page in somebody's browser can reach servers that its author cannot, so it is never let in without a login."""
    if authorization:
        login = log_in_by_header(authorization, address)
        return Caller(login.user, login)
    if not from_a_page and (user := anonymous_user()):
        return Caller(user, None)
    raise BadLogin(f"This needs a login. {HOW_TO_SIGN_IN}")


def failure_of(error: Exception, caller: Caller | None = None) -> Failure:
    """For one of `FAILURES`. Some clients send their login only once they have been asked for it."""
    match error:
        case Refused():
            return Failure(error.status, str(error))
        case Throttled():
            return Failure(HTTPStatus.TOO_MANY_REQUESTS, str(error), {"Retry-After": str(error.retry_after)})
        case PermissionDenied() if caller and not caller.is_anonymous:
            return Failure(HTTPStatus.FORBIDDEN, str(error))
        case BadLogin() | PermissionDenied():
            return Failure(HTTPStatus.UNAUTHORIZED, str(error), CHALLENGE)
        case BadInput():
            is_conflict = isinstance(error, services.Conflict)
            return Failure(HTTPStatus.CONFLICT if is_conflict else HTTPStatus.BAD_REQUEST, str(error))
    logger.error("The database did not answer: %s", error)
    return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "The database did not answer. Try again.", {"Retry-After": "1"})


def unbuilt(what: str) -> Refused:
    return Refused(HTTPStatus.NOT_IMPLEMENTED, f"Evenhand does not support {what}")


def reserve(caller: Caller, agent_id: str, resources: object) -> HTTPStatus:
    require(caller.user, Level.OPERATOR, "make reservations")
    agent, parcel = find_agent(agent_id), parse_parcel(resources)
    if allocation_roles(resources):
        raise BadInput("cannot have an 'allocation_info'", field="resources")
    principals = {principal_in(origin.mark) for origin in parcel.parts if origin.mark}
    if caller.login and not all(has_principal(caller.login, principal) for principal in principals):
        raise BadInput(f"the reservation's 'principal' must be {quoted(caller.user.username)}, who is logged in")
    services.reserve_parcel(agent, parcel, by=caller.user)
    return HTTPStatus.ACCEPTED


def unreserve(caller: Caller, agent_id: str, resources: object) -> HTTPStatus:
    require(caller.user, Level.OPERATOR, "delete reservations")
    services.unreserve_parcel(find_agent(agent_id), parse_parcel(resources), by=caller.user)
    return HTTPStatus.ACCEPTED


def tear_down(caller: Caller, framework_id: str) -> None:
    """Those without a login are all one user, and must not be able to end each other's frameworks."""
    if caller.is_anonymous:
        require(caller.user, Level.OPERATOR, "tear frameworks down without a login")
    teardown(find_framework(framework_id), by=caller.user)
