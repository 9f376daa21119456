"""Where the browser and servers that tests start are installed. Run as a module, it lists those that are not."""

import shutil
from pathlib import Path


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


def postgres():
    """The folder of its server programs, which Debian keeps off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    folders = [initdb.parent for initdb in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return max(folders, key=lambda folder: float(folder.parent.name), default=None)


if __name__ == "__main__":
    found = {
        "chromium": chromium(),
        "redis-server": shutil.which("redis-server"),
        "postgresql": postgres(),
        **{name: shutil.which(name) for name in ("git", "curl", "unzip")},
    }
    print(*(name for name, path in found.items() if not path))
