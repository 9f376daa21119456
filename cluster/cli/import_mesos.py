"""`evenhand import-mesos`."""

import os
import re
import sys
import time

import click

from allocation.amounts import counted
from allocation.errors import BadInput, quoted, suggestion
from cluster.cli.apply import print_difference
from cluster.cli.client import Client, Invalid, Outdated, Reply
from cluster.cli.files import errors_in
from cluster.cli.moving_in.findings import Findings
from cluster.cli.moving_in.master import ROUTES, Master, looks_like_an_address
from cluster.cli.moving_in.saved import files_in, read_answers
from cluster.cli.moving_in.translation import Omission, Translation
from cluster.cli.terminal import json_option, print_json, say

MOST_SHOWN = 10
MOST_REFUSALS = 100
_NOT_AN_ANSWER = f"is not an answer of /{', /'.join(ROUTES)}, or of the v1 calls for them"


@click.command("import-mesos")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--user", "-u", metavar="NAME", help="Log in to the master. The password is MESOS_PASSWORD, or is asked.")
@click.option("--agent", "pairs", metavar="HOSTNAME=NAME", multiple=True, help="That Mesos host is this agent here.")
@click.option("--dry-run", "-n", is_flag=True, help="Only show the changes.")
@click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
@json_option
def import_mesos(
    sources: tuple[str, ...], user: str | None, pairs: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Bring over a Mesos cluster's roles, weights, quotas, reservations and maintenance schedule.

    SOURCE is the URL of any master, or files or a folder with saved answers of /roles, /weights, /quota, /slaves,
    /maintenance/schedule and /maintenance/status, or of the v1 calls for them. The changes are shown first, and are
    made together or not at all. Nothing is deleted, and it can be run again, as when more agents have joined.
    """
    client, findings = Client(), Findings()
    passed_over = [omission for source in sources for omission in _read(source, user, findings)]
    agents = client.listed("agents/")
    chosen = _chosen(pairs, [agent["name"] for agent in agents])
    translation = Translation(findings, agents, client.listed("reservations/"), chosen, time.time())
    reply = _trial(client, translation)
    omissions = list(dict.fromkeys(passed_over + translation.omissions))
    remarks = {"left_alone": [], "warnings": translation.warnings + reply["warnings"]}
    if not as_json:
        print_difference(reply | remarks)
        _print_omissions(omissions)
    if reply["changes"] and not dry_run:
        _confirm(yes, can_ask=not as_json and sys.stdin.isatty())
        try:
            reply = _send(client, translation, headers={"If-Match": f'"{reply["version"]}"'})
        except Outdated:
            raise BadInput("the configuration was changed meanwhile, so nothing was imported; run this again") from None
    if as_json:
        print_json(reply | remarks | {"not_imported": [omission._asdict() for omission in omissions]})
    elif not reply["changes"]:
        say("No changes: all that can be imported is here already.")
    else:
        changes = counted(len(reply["changes"]), "change")
        say(f"Imported: {changes}." if reply["applied"] else f"Dry run: {changes}, none made.")


def _read(source: str, user: str | None, findings: Findings) -> list[Omission]:
    if looks_like_an_address(source) and not os.path.exists(source):  # noqa: PTH110 (it takes any text)
        return _ask(Master(source), user, findings)
    paths, others = files_in(source)
    for path in paths:
        answers = read_answers(path)
        with errors_in(path):
            if not findings.read(answers):
                others.append(path)
    if set(others) >= set(paths):
        with errors_in(source):
            raise BadInput(_NOT_AN_ANSWER if paths == [source] else "has no saved answer of a Mesos master")
    return [Omission(f"the file {path}", f"it {_NOT_AN_ANSWER}") for path in others]


def _ask(master: Master, user: str | None, findings: Findings) -> list[Omission]:
    master.user = master.user if user is None else user
    if master.user is not None and master.password is None:
        master.password = os.environ.get("MESOS_PASSWORD")
        if master.password is None and not sys.stdin.isatty():
            raise BadInput(f"is not set, and {quoted(master.user)} needs a password", field="MESOS_PASSWORD")
        master.password = master.password or click.prompt("Password", hide_input=True, err=True)
    missing = []
    for route in ROUTES:
        answer = master.ask(route)
        with errors_in(f"{master.url}/{route}"):
            if not findings.read(answer):
                missing.append(Omission(f"/{route}", "the master has no such route, or answers something else there"))
    if len(missing) == len(ROUTES):
        raise BadInput(f"{master.url} has none of the routes of a Mesos master")
    return missing


def _chosen(pairs: tuple[str, ...], names: list[str]) -> dict[str, str]:
    chosen = {}
    for pair in pairs:
        hostname, _, name = pair.partition("=")
        if not hostname or not name:
            raise BadInput(f"{quoted(pair)} must be like node7.example.org=gpu-7", field="--agent")
        if name not in names:
            raise BadInput(f"there is no agent {quoted(name)}{suggestion(name, names)}", field="--agent")
        chosen[hostname] = name
    return chosen


def _send(client: Client, translation: Translation, headers: dict[str, str] | None = None, **query: str) -> Reply:
    body = translation.document()
    reply: Reply = client.call("POST", "configuration/", query={"merge": "true", **query}, body=body, headers=headers)
    return reply


def _trial(client: Client, translation: Translation) -> Reply:
    """A reservation that this cluster refuses, as above a limit, is left out with the reason."""
    for _ in range(MOST_REFUSALS):
        try:
            return _send(client, translation, dry_run="true")
        except Invalid as error:
            field, message = error.problems[0]
            if not (place := re.match(r"reservations\[(\d+)\]", field)):
                raise
            translation.leave_out("reservations", int(place[1]), message)
    what, why = translation.omissions[-1]
    raise BadInput(f"{MOST_REFUSALS} reservations were refused, so nothing was imported. The last was {what}: {why}")


def _print_omissions(omissions: list[Omission]) -> None:
    if omissions:
        say("Not imported:")
    for why in dict.fromkeys(omission.why for omission in omissions):
        alike = [omission.what for omission in omissions if omission.why == why]
        for what in alike[:MOST_SHOWN]:
            say(f"  {what}: {why}")
        if alike[MOST_SHOWN:]:
            say(f"  and {len(alike) - MOST_SHOWN:,} more for the same reason, which --json lists")


def _confirm(yes: bool, *, can_ask: bool) -> None:
    if not yes and not can_ask:
        raise BadInput("nothing was changed; give --yes to make the changes, or --dry-run to only see them")
    if not yes:
        click.confirm("Make these changes?", abort=True)
