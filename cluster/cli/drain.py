"""`evenhand drain`."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from allocation.amounts import counted
from allocation.errors import BadInput, quoted, read_field
from cluster.cli.client import Client, NotFound, Reply, fields_as_flags, segment
from cluster.cli.lookups import find_agent
from cluster.cli.options import duration_of, whole_from
from cluster.cli.terminal import json_option, print_json, print_table, say, tell
from cluster.cli.wording import time_text, window_text
from cluster.local_times import read_time

SECONDS_BETWEEN_LOOKS = 0.5

# For each thing that the command can be asked for, the flags that go with it.
_GOES_WITH = {
    "list": ("where",),
    "cancel": ("rest",),
    "undo": ("where",),
    "at-a-time": ("start", "for", "gap", "reason", "where"),
    "start": ("end", "for", "reason", "where"),
    "end": ("reason", "wait", "where"),
}
_NEEDS = {"at-a-time": "for", "gap": "at-a-time", "rest": "cancel"}


@click.command()
@click.argument("names", metavar="[AGENT]...", nargs=-1)
@click.option("--where", metavar="CONSTRAINT", multiple=True, help="Only agents with such attributes: 'rack == r7'.")
@click.option("--start", metavar="TIME", help="When the window opens.  [default: now]")
@click.option("--end", metavar="TIME", help="When the agents come back by themselves.")
@click.option("--for", metavar="DURATION", help="The window's length, in place of --end.")
@click.option("--at-a-time", metavar="N", type=whole_from(1), help="Roll: a window --for so long for each N agents.")
@click.option("--gap", metavar="DURATION", help="Between the steps of a rolling one.  [default: none]")
@click.option("--reason", metavar="TEXT", help="Shown to those whose jobs it holds up.")
@click.option("--wait", is_flag=True, help="Return only once the agents are empty.")
@click.option("--undo", is_flag=True, help="Bring the agents back now. Windows still to come stay.")
@click.option("--cancel", metavar="WINDOW", type=whole_from(1), help="Delete the window with this id.")
@click.option("--rest", is_flag=True, help="With --cancel: every step of its rolling series that has not begun.")
@click.option("--list", is_flag=True, help="List the open and coming windows.")
@json_option
def drain(names: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Empty each AGENT for maintenance: now and until undone, or for a window of time.

    An AGENT may be a pattern such as 'gpu-*'. Its tasks get SIGTERM and the policy's grace, and then wait for room
    elsewhere. A TIME is ISO 8601, in this machine's zone unless it ends in Z or an offset, or a duration from now
    such as +2h.

    \b
      evenhand drain gpu-1 gpu-2 --reason 'new driver' --wait
      evenhand drain gpu-1 gpu-2 --undo
      evenhand drain gpu-3 --start '2031-03-01 09:00' --for 4h
      evenhand drain 'gpu-*' --where 'rack == r7' --at-a-time 2 --for 30m
    """
    given = {flag.replace("_", "-") for flag, value in flags.items() if value not in (None, False, ())}
    _check_combination(names, given)
    span = _span(flags["start"], flags["end"], flags["for"])
    client = Client()
    names = tuple(dict.fromkeys(name for written in names for name in written.split(",")))
    if not flags["at_a_time"]:
        names = _picked(client, names, flags["where"])
    reply: object
    if flags["at_a_time"]:
        reply = _roll(client, names, span.get("start"), flags, show=not as_json)
    elif flags["rest"]:
        reply = _cancel_rest(client, flags["cancel"], show=not as_json)
    elif flags["cancel"]:
        reply = _cancel(client, flags["cancel"], show=not as_json)
    elif flags["list"]:
        reply = _list(client, [find_agent(client, name)["name"] for name in names], show=not as_json)
    elif span:
        with fields_as_flags(agents="", end="--for" if flags["for"] else "--end"):
            reply = window = client.post("maintenance/", {"agents": names, "reason": flags["reason"], **span})
        if not as_json:
            say(f"Set aside {', '.join(window['agents'])} in {window_text(window)}")
            say(f"To call it off: evenhand drain --cancel {window['id']}")
        if flags["wait"]:
            _wait_until_empty(client, names)
    else:
        reply = _switch(client, names, flags, show=not as_json)
    if as_json:
        print_json(reply)


def _check_combination(names: tuple[str, ...], given: set[str]) -> None:
    for flag, others in _GOES_WITH.items():
        if flag in given:
            if stray := sorted(given - {flag, *others}):
                raise click.UsageError(f"--{stray[0]} cannot go with --{flag}")
            break
    for flag, needed in _NEEDS.items():
        if flag in given and needed not in given:
            raise click.UsageError(f"--{flag} needs --{needed}")
    if {"end", "for"} <= given:
        raise click.UsageError("--for cannot go with --end")
    if "cancel" in given and names:
        raise click.UsageError("--cancel deletes a whole window, so it takes no AGENT")
    if not names and not given & {"cancel", "list", "where"}:
        raise click.UsageError("name at least one AGENT, or give --list")


def _span(start: str | None, end: str | None, length: str | None) -> dict[str, str]:
    now = datetime.now(UTC)
    times = {name: _time(f"--{name}", text, now) for name, text in (("start", start), ("end", end)) if text is not None}
    if length is not None:
        if not (seconds := duration_of("--for", length)):
            raise BadInput("must be above 0", field="--for")
        times["end"] = times.get("start", now) + timedelta(seconds=seconds)
        if times["end"] <= now:
            raise BadInput(f"is so long ago that a window of {length} would be over", field="--start")
    return {name: moment.isoformat() for name, moment in times.items()}


def _time(flag: str, written: str, now: datetime) -> datetime:
    moment = read_field(flag, lambda _: read_time(written, None, now), written)
    if abs(moment.year - now.year) > 50:
        raise BadInput(f"{quoted(written)} is not a time within 50 years", field=flag)
    return moment


def _picked(client: Client, names: tuple[str, ...], constraints: tuple[str, ...]) -> tuple[str, ...]:
    def matches(flag: str, **query: Any) -> list[str]:
        with fields_as_flags(constraint=flag, pattern=flag):
            found = [agent["name"] for agent in client.listed("agents/", **query)]
        if not found:
            raise BadInput(f"no agent matches {quoted(*query.values())}", field=flag)
        return found

    picked = [each for name in names for each in (matches("", pattern=name) if set(name) & set("*?[") else [name])]
    for name in set(names) & set(picked) if constraints else ():
        find_agent(client, name)  # or a misspelt one would pass for one without the attribute
    for constraint in constraints:
        having = dict.fromkeys(matches("--where", constraint=constraint))
        if not (picked := [name for name in picked or having if name in having]):
            raise BadInput("no agent of those has such attributes", field="--where")
    return tuple(dict.fromkeys(picked))


def _roll(
    client: Client, names: tuple[str, ...], start: str | None, flags: dict[str, Any], *, show: bool
) -> list[Reply]:
    plan = {"agents": names, "constraints": flags["where"], "start": start, "each": flags["for"]}
    with fields_as_flags(agents="", constraints="--where", each="--for"):
        reply = client.post(
            "maintenance/rolling/", plan | {name: flags[name] for name in ("at_a_time", "gap", "reason")}
        )
    windows: list[Reply] = reply["windows"]
    if show:
        _print_windows(windows)
        say(f"To call off the steps that have not begun: evenhand drain --cancel {windows[-1]['id']} --rest")
    return windows


def _cancel_rest(client: Client, window_id: int, *, show: bool) -> Reply:
    try:
        reply: Reply = client.post(f"maintenance/{window_id}/cancel-rolling/")
    except NotFound:
        raise _no_window(window_id) from None
    if show:
        say(f"Deleted {counted(len(reply['cancelled']), 'window')}.")
    return reply


def _no_window(window_id: int) -> BadInput:
    return BadInput(f"there is no window {window_id}; see `evenhand drain --list`", field="--cancel")


def _switch(client: Client, names: tuple[str, ...], flags: dict[str, Any], *, show: bool) -> list[Reply]:
    """Drains or resumes the agents, but only if every one of them exists."""
    for name in names:
        find_agent(client, name)
    action, body = ("resume", {}) if flags["undo"] else ("drain", {"reason": flags["reason"] or ""})
    with fields_as_flags():
        agents = [client.post(f"agents/{segment(name)}/{action}/", body) for name in names]
    if flags["wait"]:
        agents = _wait_until_empty(client, names)
    for agent in agents if show else ():
        busy = f", with {counted(agent['running'], 'task')} running" if agent["running"] else ""
        say(f"{agent['name']} is {agent['state']}{busy}.")
        for window in client.listed("maintenance/", agent=agent["name"], ended="false") if flags["undo"] else ():
            say(f"  Still to come, unless you give --cancel {window['id']}: {window_text(window)}")
    return agents


def _wait_until_empty(client: Client, names: tuple[str, ...]) -> list[Reply]:
    agents = []
    for name in names:
        if (agent := find_agent(client, name))["running"]:
            tell(f"Waiting for {counted(agent['running'], 'task')} to leave {name}")
        while agent["running"]:
            if agent["state"] == "active":
                raise click.ClickException("the drain ended before the agents were empty")
            time.sleep(SECONDS_BETWEEN_LOOKS)
            agent = find_agent(client, name)
        agents.append(agent)
    return agents


def _cancel(client: Client, window_id: int, *, show: bool) -> Reply:
    try:
        window: Reply = client.get(f"maintenance/{window_id}/")
        client.call("DELETE", f"maintenance/{window_id}/")
    except NotFound:
        raise _no_window(window_id) from None
    if show:
        say(f"Deleted {window_text(window)}")
    return window


def _list(client: Client, names: list[str], *, show: bool) -> list[Reply]:
    windows = client.listed("maintenance/", ended="false")
    windows = [window for window in windows if not names or set(names) & set(window["agents"])]
    if show and not windows:
        tell("No windows are open or coming.")
    elif show:
        _print_windows(windows)
    return windows


def _print_windows(windows: list[Reply]) -> None:
    rows = (
        [
            each["id"],
            time_text(each["start"]),
            each["end"] and time_text(each["end"]),
            ",".join(each["agents"]),
            each["reason"],
        ]
        for each in windows
    )
    print_table(["Window", "Start", "End", "Agents", "Reason"], rows, numeric=["Window"])
