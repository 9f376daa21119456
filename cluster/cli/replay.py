"""`evenhand replay`."""

import json
import time

import click

from allocation.amounts import counted
from allocation.replay.histories import History
from allocation.replay.player import Cycled, play
from allocation.replay.results import cycle_document, differences
from cluster.cli.files import errors_in, read_document
from cluster.cli.terminal import json_option, say
from cluster.interpreter import tune_for_books

MOST_DIFFERENCES_LISTED = 20


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@json_option
def replay(files: tuple[str, ...], as_json: bool) -> None:
    """Play each history of Mesos offers through the allocation engine, with no server or database.

    It compares every cycle with what the file expects, and exits with 1 if one differs. With --json it prints what
    was offered instead, a line for each file.
    """
    tune_for_books()
    differing = 0
    for file in files:
        written = read_document(file)
        with errors_in(file):
            history = History.parse(written)
            if as_json:
                outcomes = play(history, time.process_time)
                cycles = [cycle_document(outcome) for outcome in outcomes if isinstance(outcome, Cycled)]
                click.echo(json.dumps({"cycles": cycles}))
            else:
                differing += not _compare(file, history)
    if len(files) > 1 and not as_json:
        say(f"{len(files) - differing:,} of {len(files):,} histories match.")
    if differing:
        raise SystemExit(1)


def _compare(file: str, history: History) -> bool:
    """Later steps answer the offers that were expected, so it stops at the first difference."""
    cycles = offers = compared = 0
    for outcome in play(history, time.process_time):
        if lines := list(differences(outcome)):
            say(f"{file}: steps[{outcome.position}] differs")
            for line in lines[:MOST_DIFFERENCES_LISTED]:
                say(f"  {line}")
            if len(lines) > MOST_DIFFERENCES_LISTED:
                say(f"  and {len(lines) - MOST_DIFFERENCES_LISTED:,} more")
            return False
        compared += outcome.step.expect is not None
        if isinstance(outcome, Cycled):
            cycles, offers = cycles + 1, offers + len(outcome.plan.offers)
    verdict = "as expected" if compared else "with nothing to compare them to"
    say(f"{file}: {counted(cycles, 'cycle')} made {counted(offers, 'offer')}, {verdict}")
    return True
