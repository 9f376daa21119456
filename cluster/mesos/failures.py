"""What a call that fails is answered with, on every Mesos route."""

import logging
from http import HTTPStatus
from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.db import InterfaceError, OperationalError

from allocation.errors import BadInput
from cluster.fleet.services import Conflict
from cluster.gateway.wire import Refused
from cluster.mesos.streams import Headers
from cluster.tenancy.logins import BadLogin, Throttled

logger = logging.getLogger(__name__)

FAILURES = (Refused, BadLogin, Throttled, PermissionDenied, BadInput, OperationalError, InterfaceError)
PAUSE_SECONDS = 1.0  # before a refusal that clients answer by trying again at once
CHALLENGE = {"WWW-Authenticate": 'Basic realm="Evenhand"'}


class Failure(NamedTuple):
    status: HTTPStatus
    text: str
    headers: Headers = {}


def failure_of(error: Exception, *, is_anonymous: bool = False) -> Failure:
    """For one of `FAILURES`. Some clients send their login only once they have been asked for it."""
    match error:
        case Refused():
            return Failure(error.status, str(error))
        case Throttled():
            return Failure(HTTPStatus.TOO_MANY_REQUESTS, str(error), {"Retry-After": str(error.retry_after)})
        case PermissionDenied() if not is_anonymous:
            return Failure(HTTPStatus.FORBIDDEN, str(error))
        case BadLogin() | PermissionDenied():
            return Failure(HTTPStatus.UNAUTHORIZED, str(error), CHALLENGE)
        case BadInput():
            is_conflict = isinstance(error, Conflict)
            return Failure(HTTPStatus.CONFLICT if is_conflict else HTTPStatus.BAD_REQUEST, str(error))
    logger.error("The database did not answer: %s", error)
    return Failure(HTTPStatus.SERVICE_UNAVAILABLE, "The database did not answer. Try again.", {"Retry-After": "1"})
