"""Reading the server's settings from the environment. No message repeats a URL that may hold a password."""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import environ

from allocation.durations import parse_duration
from allocation.errors import BadInput, quoted, read_field
from cluster.data_dir import DATABASE_FILE

ANONYMOUS_USER = "EVENHAND_ANONYMOUS_USER"

_DATABASE_FORMS = "write it like postgres://USER:PASSWORD@HOST:5432/NAME, or leave it unset for SQLite"
_LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _listed(name: str) -> list[str]:
    return _variable(name).replace(",", " ").lower().split()


def allowed_hosts() -> list[str]:
    """Loopback is always among them, for this machine's client."""
    name = "EVENHAND_ALLOWED_HOSTS"
    for host in (hosts := _listed(name)):
        if not re.fullmatch(r"[\w.-]+|\[[\da-f:.]+\]|\*", host):
            raise BadInput(f"takes names such as evenhand.example, with no scheme or port: {quoted(host)}", field=name)
    return [*hosts, "localhost", "127.0.0.1", "[::1]"] if hosts else ["*"]


def trusted_origins() -> list[str]:
    name = "EVENHAND_TRUSTED_ORIGINS"
    for origin in (origins := [origin.removesuffix("/") for origin in _listed(name)]):
        if not re.fullmatch("https?://[^/]+", origin):
            raise BadInput(f"takes origins such as https://evenhand.example, not {quoted(origin)}", field=name)
    return origins


def database(data_dir: Path) -> dict[str, Any]:
    chosen: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": data_dir / DATABASE_FILE}
    if url := _variable("DATABASE_URL"):
        chosen = _database_at(url)
    options: dict[str, object] = {"connect_timeout": 5}
    if chosen["ENGINE"].endswith("sqlite3"):
        options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
    return chosen | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True, "OPTIONS": options | chosen.get("OPTIONS", {})}


def _database_at(url: str) -> dict[str, Any]:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme.lower() not in ("postgres", "postgresql", "sqlite"):
        raise BadInput(f"is not the URL of a PostgreSQL or SQLite database; {_DATABASE_FORMS}", field="DATABASE_URL")
    try:
        chosen: dict[str, Any] = environ.Env.db_url_config(url)
    except ValueError:
        raise BadInput(f"has a malformed host or port; {_DATABASE_FORMS}", field="DATABASE_URL") from None
    if chosen.get("NAME") in (None, "", ":memory:"):
        raise BadInput(f"names no database; {_DATABASE_FORMS}", field="DATABASE_URL")
    if scheme.lower() != "sqlite" and not find_spec("psycopg"):
        raise BadInput("PostgreSQL needs its driver: pip install 'psycopg[binary]'", field="DATABASE_URL")
    return chosen


def redis_url() -> str:
    url = _variable("REDIS_URL")
    if url and not url.startswith(("redis://", "rediss://")):
        raise BadInput("must be like redis://HOST:6379/0 or rediss://:PASSWORD@HOST:6379/0", field="REDIS_URL")
    return url


def agent_timeout() -> float:
    name = "EVENHAND_AGENT_TIMEOUT"
    try:
        seconds = parse_duration(_variable(name) or 60)
    except BadInput as error:
        raise BadInput(str(error), field=name) from None
    if seconds < 1:
        raise BadInput("must be at least 1 second", field=name)
    return seconds


def keep_logs() -> float:
    name = "EVENHAND_KEEP_LOGS"
    seconds = read_field(name, parse_duration, _variable(name) or "90d")
    if seconds < 3600:
        raise BadInput("must be at least 1 hour, such as 30d", field=name)
    return seconds


def anonymous_user() -> str:
    username = _variable(ANONYMOUS_USER)
    return username and account_name(username, field=ANONYMOUS_USER)


def account_name(written: str, *, field: str) -> str:
    if not re.fullmatch(r"\w[\w.@+-]{0,149}", written):
        raise BadInput(f"must be the name of an account, such as guest, not {quoted(written)}", field=field)
    return written


def log_level() -> str:
    level = _variable("EVENHAND_LOG_LEVEL").upper() or "INFO"
    if level not in _LOG_LEVELS:
        raise BadInput(f"must be one of {', '.join(_LOG_LEVELS)}, not {quoted(level)}", field="EVENHAND_LOG_LEVEL")
    return level
