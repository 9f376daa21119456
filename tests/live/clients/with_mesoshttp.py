"""A framework on mesoshttp. It prints what it hears; see test_mesos_clients.py for its two lives."""

import json
import os
import sys

from mesoshttp.client import MesosClient

url, secret, *known = sys.argv[1:]
client = MesosClient([url], frameworkId=known[0] if known else None, frameworkName="with mesoshttp")
client.set_credentials("ann", secret)
client.set_role("eng")
client.set_failover_timeout(600)
commands = {} if known else {"quick": "echo héllo", "long": "exec sleep 600"}
states = {}


def say(*words):
    print(json.dumps(words), flush=True)


def subscribed(driver):
    say("subscribed", driver.frameworkId)
    if known:
        driver.reconcile([{"task_id": {"value": "long"}}])


def offered(offers):
    for offer in offers:
        tasks = [
            {
                "name": f"tâche {name}",
                "task_id": {"value": name},
                "agent_id": offer.get_offer()["agent_id"],
                "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}],
                "command": {"value": commands.pop(name)},
            }
            for name in list(commands)
        ]
        offer.accept(tasks) if tasks else offer.decline()


def updated(update):
    status = update["status"]
    states[status["task_id"]["value"]] = status["state"]
    say(status["task_id"]["value"], status["state"])
    if states == {"quick": "TASK_FINISHED", "long": "TASK_RUNNING"}:
        os._exit(0)
    if known and status["state"] == "TASK_RUNNING":
        client.get_driver().kill(status["agent_id"]["value"], "long")
    if status["state"] == "TASK_KILLED":
        client.tearDown()
        client.get_driver().tearDown()


client.on(MesosClient.SUBSCRIBED, subscribed)
client.on(MesosClient.OFFERS, offered)
client.on(MesosClient.UPDATE, updated)
client.on(MesosClient.ERROR, lambda message: say("error", message))
client.register()
