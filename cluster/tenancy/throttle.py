"""Slowing down those who guess passwords. The count is in the database, so all servers share it."""

import ipaddress
import math
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from cluster.tenancy.credentials import digest_of
from cluster.tenancy.models import WrongPassword

COUNTS_FOR = timedelta(minutes=10)
MOST_FOR_A_NAME_FROM_A_SOURCE = 5
MOST_FOR_A_NAME = 30
MOST_FROM_A_SOURCE = 50


class Throttled(Exception):
    def __init__(self, wait: timedelta) -> None:
        self.retry_after = math.ceil(wait.total_seconds())
        minutes = math.ceil(self.retry_after / 60)
        super().__init__(f"Too many wrong passwords. Try again in {minutes} minute{'s' * (minutes != 1)}.")


class Source(NamedTuple):
    """Where a password comes from. A browser that its user has signed in with answers only for its own mistakes."""

    name: str
    known_browser: bool = False

    @classmethod
    def at(cls, address: str) -> "Source":
        try:
            parsed = ipaddress.ip_address(address)
        except ValueError:
            return cls(address[:100])
        if isinstance(parsed, ipaddress.IPv4Address):
            return cls(str(parsed))
        # One machine commonly has a whole /64 to pick addresses from.
        return cls(str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False)))


def wait_for(username: str, source: Source) -> timedelta | None:
    """How long until a password is looked at again. Tries that are refused meanwhile do not make it longer."""
    name, now = digest_of(username), timezone.now()
    recent = WrongPassword.objects.filter(
        Q(name_digest=name) | Q(source=source.name), at__gt=now - COUNTS_FOR, known_browser=source.known_browser
    )
    tries = list(recent.order_by("-at").values_list("at", "name_digest", "source"))
    counts: list[tuple[int, list[datetime]]] = [
        (MOST_FOR_A_NAME_FROM_A_SOURCE, [at for at, whose, where in tries if (whose, where) == (name, source.name)]),
        (MOST_FOR_A_NAME, [at for at, whose, _ in tries if whose == name]),
        (MOST_FROM_A_SOURCE, [at for at, _, where in tries if where == source.name]),
    ]
    return max((times[most - 1] + COUNTS_FOR - now for most, times in counts if len(times) >= most), default=None)


def count_wrong_password(username: str, source: Source) -> None:
    now = timezone.now()
    WrongPassword.objects.filter(at__lte=now - COUNTS_FOR).delete()
    WrongPassword.objects.create(
        at=now, name_digest=digest_of(username), source=source.name, known_browser=source.known_browser
    )


def forgive(username: str) -> None:
    WrongPassword.objects.filter(name_digest=digest_of(username)).delete()
