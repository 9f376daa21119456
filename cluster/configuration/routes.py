from typing import Any

from cluster.configuration.api import ConfigurationRoute, PreviewRoute

LISTS: dict[str, Any] = {}
SINGLES: dict[str, Any] = {"configuration": ConfigurationRoute, "preview": PreviewRoute}
