"""Changing one's own password."""

from django.db import transaction

from allocation.errors import BadInput
from cluster.tenancy import audit
from cluster.tenancy.credentials import looks_like_a_token
from cluster.tenancy.logins import check_password
from cluster.tenancy.models import User
from cluster.tenancy.throttle import Source

SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1000


def change_password(user: User, current: str, new: str, source: Source) -> None:
    """It takes the current one, so that a borrowed browser or token cannot take the account. Raises `Throttled`."""
    if not SHORTEST_PASSWORD <= len(new) <= LONGEST_PASSWORD:
        raise BadInput(f"must have from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters", field="password")
    if new.casefold() == user.username.casefold() or looks_like_a_token(new):
        raise BadInput("must be neither your username nor a token", field="password")
    if not user.has_usable_password():
        raise BadInput(f"{user} has no password; an admin can set one", field="current")
    if check_password(user.username, current, source) is None:
        raise BadInput("is not your password", field="current")
    user.set_password(new)
    with transaction.atomic():
        user.save(update_fields=["password"])
        audit.record(user, "user.update", user, before={}, after={"password": "(changed)"})
