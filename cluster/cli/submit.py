"""`evenhand submit`."""

import click

from allocation.amounts import counted
from allocation.errors import BadInput, quoted
from cluster.cli.client import Client, Invalid, Reply
from cluster.cli.files import errors_in, read_document
from cluster.cli.terminal import json_option, print_json, say, tell
from cluster.cli.wording import job_label

MOST_WARNED_OF = 10  # jobs


@click.command()
@click.argument("file")
@click.option("--key", help="Submitting again with the same key gives the same job, not a second one.")
@click.option("--quiet", "-q", is_flag=True, help="Print only the ids.")
@json_option
def submit(file: str, key: str | None, quiet: bool, as_json: bool) -> None:
    """Submit the job in FILE, which is YAML or JSON, or - for standard input.

    A list of jobs is accepted whole or not at all. A job looks like this:

    \b
      name: finetune
      role: ml/vision
      count: 4
      command: python train.py
      resources: {cpus: 8, mem: 32GiB, gpus: 1}
      time_limit: 2h
    """
    if key is not None and not (key.strip() and key.isascii() and key.isprintable()):
        raise BadInput("must be printable ASCII", field="--key")
    document = read_document(file)
    with errors_in(file):
        _check_kind(document)
    client = Client()
    with errors_in(file, only=Invalid):
        reply = client.post("jobs/", document, idempotency_key=key or "")
    if as_json:
        print_json(reply)
        return
    jobs = reply if isinstance(reply, list) else [reply]
    for job in jobs:
        say(str(job["id"]) if quiet else f"Submitted job {job_label(job)} in role {job['role']}.")
    hopeless = [job for job in jobs if job["warnings"]]
    for job in hopeless[:MOST_WARNED_OF]:
        warn_of(job)
    if more := hopeless[MOST_WARNED_OF:]:
        tell(f"Warning: {counted(len(more), 'more job')} cannot start either; --json gives every warning.")


def warn_of(job: Reply) -> None:
    if job["warnings"]:
        tell(f"Warning: job {job['id']} cannot start on the cluster as it is. {' '.join(job['warnings'])}")


def _check_kind(document: object) -> None:
    if not isinstance(document, dict | list):
        raise BadInput(
            f"must be a job's fields, such as 'command: hostname', or a list of jobs, not {quoted(document)}"
        )
    if isinstance(document, dict) and "agents" in document:
        raise BadInput("is a scenario, not a job; `evenhand simulate` plays it")
    if isinstance(document, dict) and "jobs" in document:
        raise BadInput("is not a field; write several jobs as a plain list", field="jobs")
