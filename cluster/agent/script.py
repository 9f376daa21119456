"""The shell script that becomes a task. All of it runs in the task's own process and account."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from cluster.agent.protocol import Download, Launch

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
STALL_SECONDS = 60

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_CURL = (
    "curl --fail --silent --show-error --location --globoff --proto =http,https,ftp,ftps"
    f" --connect-timeout {STALL_SECONDS} --speed-time {STALL_SECONDS} --config -"
)


def launch_script(folder: Path, environment: Mapping[str, str], words: Sequence[str], launch: Launch | None) -> str:
    """Read from standard input, so that no variable shows in a list of processes.

    A framework's has the record's file `begun` open as descriptor 3.
    """
    plain = [f"{name}={value}" for name, value in environment.items() if _is_plain(name)]
    opening = f"cd {shlex.quote(str(folder))} || exit 126\nunset OLDPWD\nexport {shlex.join(plain)}\n"
    if launch is None:
        return f"{opening}exec {shlex.join(words)} </dev/null\n"
    odd = [f"{name}={value}" for name, value in environment.items() if not _is_plain(name)]
    downloads = "".join(map(_fetching, launch.downloads))
    return f"{opening}{downloads}echo >&3\nexec {_invocation(words, launch.program, odd)} </dev/null 3>&-\n"


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _invocation(words: Sequence[str], program: str, odd_variables: list[str]) -> str:
    """`sh` can neither set a variable such as `app.mode` nor give a program another name than its own."""
    if not (program or odd_variables):
        return shlex.join(words)
    name, *arguments = words
    env, bash = (f'"$(PATH={DEFAULT_PATH}:$PATH; command -v {tool} || echo {tool})"' for tool in ("env", "bash"))
    renaming = shlex.join(["-p", "-c", 'exec -a "$0" -- "$@"', name, program or name, *arguments])
    return f"{env} -- {shlex.join(odd_variables)} {bash} {renaming}"


def _fetching(download: Download) -> str:
    target = f"./{download.name}"
    steps = [shlex.join(["mkdir", "-p", f"./{PurePosixPath(download.name).parent}"]), _copying(download.source, target)]
    if download.executable:
        steps.append(shlex.join(["chmod", "a+x", target]))
    elif download.extract and (unpacking := _unpacking(target)):
        steps.append(shlex.join(unpacking))
    complaint = shlex.join(["printf", r"[evenhand: could not fetch %s]\n", download.name])
    return f"(PATH={DEFAULT_PATH}:$PATH; {' && '.join(steps)}) </dev/null 3>&- || {{ {complaint}; exit 126; }}\n"


def _copying(source: str, target: str) -> str:
    if source.startswith("/"):
        return shlex.join(["cp", source, target])
    # A URL may hold a password or a signature, so it stays out of the list of processes too.
    escaped = source.replace("\\", "\\\\").replace('"', '\\"')
    setting = shlex.join(["printf", r'url = "%s"\n', escaped])
    return f"{setting} | {_CURL} --output {shlex.quote(target)}"


def _unpacking(archive: str) -> list[str]:
    name = archive.lower()
    if name.endswith(_TARS):
        return ["tar", "--no-same-owner", "-xf", archive]
    if name.endswith(".zip"):
        return ["unzip", "-oq", archive]
    return ["gzip", "-df", archive] if name.endswith(".gz") else []
