"""Mesos's role `*` is the role `default`."""

from typing import Annotated

from pydantic import AfterValidator

from allocation.errors import BadInput, quoted
from allocation.names import DEFAULT_ROLE, parse_role_name
from cluster.mesos_json.loose import Text

ANY_ROLE = "*"


def role_in(written: str) -> str:
    if written != written.strip():
        raise BadInput(f"{quoted(written)} is not a role name: it cannot have spaces")
    return DEFAULT_ROLE if written == ANY_ROLE else parse_role_name(written)


def role_out(name: str) -> str:
    """Not for a reservation's role, where `*` would mean that there is none."""
    return ANY_ROLE if name == DEFAULT_ROLE else name


RoleName = Annotated[Text, AfterValidator(role_in)]
