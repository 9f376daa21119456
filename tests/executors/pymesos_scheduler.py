"""A scheduler on unmodified pymesos: three tasks on its own executor, a kill and a message. Prints what it heard."""

import json
import sys

from pymesos import MesosSchedulerDriver, Scheduler, decode_data, encode_data

VERBS = {"one": b"finish", "two": b"finish", "three": b"stay"}


class Brief(Scheduler):
    def __init__(self, executor):
        self.executor, self.waiting, self.heard = executor, list(VERBS), {}

    def resourceOffers(self, driver, offers):  # noqa: N802
        for offer in offers:
            ids, self.waiting = self.waiting[:1], self.waiting[1:]
            tasks = [
                {
                    "name": id,
                    "task_id": {"value": id},
                    "agent_id": offer["agent_id"],
                    "executor": self.executor,
                    "data": encode_data(VERBS[id]),
                    "resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.5}}],
                }
                for id in ids
            ]
            driver.launchTasks(offer["id"], tasks, {"refuse_seconds": 0})

    def statusUpdate(self, driver, status):  # noqa: N802
        id = status["task_id"]["value"]
        if status["state"] != "TASK_RUNNING":
            self.hear(driver, id, status["state"])
        elif VERBS[id] == b"stay":
            driver.sendFrameworkMessage(status["executor_id"], status["agent_id"], encode_data(b"hello"))
            driver.killTask(status["task_id"])

    def frameworkMessage(self, driver, executor_id, agent_id, data):  # noqa: N802
        self.hear(driver, "message", decode_data(data).decode())

    def hear(self, driver, subject, news):
        self.heard[subject] = news
        if len(self.heard) > len(VERBS):
            driver.stop()


if __name__ == "__main__":
    master, user, token, executor = sys.argv[1:]
    scheduler = Brief(json.loads(executor))
    MesosSchedulerDriver(scheduler, {"user": user, "name": "brief"}, master, principal="admin", secret=token).run()
    print(json.dumps(scheduler.heard))
