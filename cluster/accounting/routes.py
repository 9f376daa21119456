from typing import Any

from cluster.accounting.api import UsageRoute

LISTS: dict[str, Any] = {}
SINGLES: dict[str, Any] = {"usage": UsageRoute}
