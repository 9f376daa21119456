from typing import Any

LISTS: dict[str, Any] = {}
SINGLES: dict[str, Any] = {}
