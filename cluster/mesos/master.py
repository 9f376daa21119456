"""What the server says of itself and its agents. Every server answers as the leader, at the address it was asked at."""

import time
from contextlib import suppress
from ipaddress import IPv4Address
from typing import NamedTuple
from urllib.parse import urlsplit

from cluster import __version__
from cluster.fleet.ids import master_id
from cluster.mesos_json.loose import Json

VERSION = "1.11.0"
"""Of the Mesos that is spoken. Clients read it as dotted integers."""

STARTED_AT = time.time()
VERSION_INFO = {
    "version": VERSION,
    "build_date": "1970-01-01 00:00:00",
    "build_time": 0.0,
    "build_user": f"evenhand {__version__}",
}


class Address(NamedTuple):
    hostname: str
    port: int

    @classmethod
    def of(cls, host_header: str, scheme: str = "http") -> "Address":
        usual = 443 if scheme == "https" else 80
        with suppress(ValueError):
            parts = urlsplit(f"//{host_header}")
            return cls(parts.hostname or "localhost", parts.port or usual)
        return cls("localhost", usual)

    def __str__(self) -> str:
        return f"[{self.hostname}]:{self.port}" if ":" in self.hostname else f"{self.hostname}:{self.port}"

    @property
    def pid(self) -> str:
        return f"master@{self}"

    @property
    def ip(self) -> IPv4Address:
        """No name is looked up."""
        try:
            return IPv4Address("127.0.0.1" if self.hostname == "localhost" else self.hostname)
        except ValueError:
            return IPv4Address(0)


def master_info(host_header: str, scheme: str = "http") -> Json:
    address = Address.of(host_header, scheme)
    return {
        "id": master_id(),
        "ip": int.from_bytes(address.ip.packed, "little"),
        "port": address.port,
        "pid": address.pid,
        "hostname": address.hostname,
        "version": VERSION,
        "address": {"hostname": address.hostname, "ip": str(address.ip), "port": address.port},
    }
