"""What v0 routes and v1 calls share: who is calling, and a few deeds."""

from http import HTTPStatus
from typing import NamedTuple

from allocation.errors import BadInput, quoted
from allocation.marks import principal_in
from cluster.fleet import services
from cluster.frameworks.access import anonymous_user, has_principal
from cluster.frameworks.services import teardown
from cluster.gateway.wire import Refused
from cluster.mesos.operator.agents import find_agent
from cluster.mesos.operator.frameworks import find_framework
from cluster.mesos_json.resources import allocation_roles, parse_parcel
from cluster.tenancy.logins import HOW_TO_SIGN_IN, BadLogin, Login, log_in_by_header
from cluster.tenancy.models import Level, User
from cluster.tenancy.permissions import require


class Caller(NamedTuple):
    user: User
    login: Login | None

    @property
    def is_anonymous(self) -> bool:
        return self.login is None


def log_in(authorization: str, address: str, *, from_a_page: bool = False) -> Caller:
    """A page in somebody's browser can reach servers that its author cannot, so it is never let in without a login."""
    if authorization:
        login = log_in_by_header(authorization, address)
        return Caller(login.user, login)
    if not from_a_page and (user := anonymous_user()):
        return Caller(user, None)
    raise BadLogin(f"This needs a login. {HOW_TO_SIGN_IN}")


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
