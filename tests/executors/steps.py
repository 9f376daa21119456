"""Steps that the tests of executors share."""

import base64
import json
import shlex
import sys
from pathlib import Path

from cluster.agent.accounts import own_account
from tests.support.schedulers import Scheduler, resources, task, value
from tests.support.servers import wait_for

HERE = Path(__file__).parent
PROGRAM = "exec " + shlex.join([sys.executable, str(HERE / "pymesos_executor.py")])


def framework(server, *capabilities, **info):
    """Its processes run as the account that can read this project."""
    return Scheduler(server, "GPU_RESOURCES", *capabilities, user=own_account().name, **info)


def executor(id="worker", command=PROGRAM, **amounts):
    return {"executor_id": value(id), "command": value(command), "resources": resources(**amounts)}


def errand(id, offer, verb, executor, **amounts):
    """A task for `pymesos_executor.py`."""
    more = {"command": None, "executor": executor, "data": base64.b64encode(verb.encode()).decode()}
    return task(id, offer, more=more, **amounts)


def group(executor, *tasks):
    return {"type": "LAUNCH_GROUP", "launch_group": {"executor": executor, "task_group": {"tasks": tasks}}}


def seen_by(scheduler, id):
    """What the executor says of itself once the task runs."""
    return json.loads(scheduler.status(id, "TASK_RUNNING")["message"])


def states(scheduler, id):
    return [status["state"] for status in scheduler.statuses(id)]


def latest_job(server, name):
    return next(job for job in server.get("/api/jobs/")["results"] if job["name"] == name)


def log_of(server, name):
    return server.log_of(server.tasks(latest_job(server, name)["id"])[0])


def allocated(server, agent="node"):
    return {name: amount for name, amount in server.get(f"/api/agents/{agent}/")["allocated"].items() if amount}


def wait_until_idle(server, agent="node"):
    def is_idle():
        return not (allocated(server, agent) or server.get("/api/jobs/", state="running")["count"])

    wait_for(is_idle, "everything to end")
