from typing import Any

from cluster.frameworks.api import Frameworks

LISTS: dict[str, Any] = {"frameworks": Frameworks}
SINGLES: dict[str, Any] = {}
