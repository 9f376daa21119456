"""A framework on pymesos. It prints what it hears; see test_mesos_clients.py for its two lives."""

import getpass
import json
import sys

from pymesos import MesosSchedulerDriver, Scheduler

url, secret, *known = sys.argv[1:]
commands = {} if known else {"quick": "echo héllo", "long": "exec sleep 600"}
states = {}


def say(*words):
    print(json.dumps(words), flush=True)


class Framework(Scheduler):
    def registered(self, driver, framework_id, master_info):
        say("subscribed", framework_id["value"])

    def reregistered(self, driver, master_info):
        say("subscribed", driver.framework_id)
        driver.reconcileTasks([])

    def resourceOffers(self, driver, offers):  # noqa: N802
        for offer in offers:
            tasks = [
                {
                    "name": f"tâche {name}",
                    "task_id": {"value": name},
                    "agent_id": offer["agent_id"],
                    "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}],
                    "command": {"value": commands.pop(name)},
                }
                for name in list(commands)
            ]
            driver.launchTasks(offer["id"], tasks)

    def statusUpdate(self, driver, status):  # noqa: N802
        states[status["task_id"]["value"]] = status["state"]
        say(status["task_id"]["value"], status["state"])
        if states == {"quick": "TASK_FINISHED", "long": "TASK_RUNNING"}:
            driver.stop(failover=True)
        if known and status["state"] == "TASK_RUNNING":
            driver.killTask(status["task_id"])
        if status["state"] == "TASK_KILLED":
            driver.stop()

    def error(self, driver, message):
        say("error", message)


info = {"user": getpass.getuser(), "name": "with pymesos", "role": "eng"} | (
    {"id": {"value": known[0]}} if known else {}
)
MesosSchedulerDriver(Framework(), info, url.removeprefix("http://"), principal="ann", secret=secret).run()
