"""An executor on unmodified pymesos. A task's `data` says what to do with it, and a message is echoed."""

import json
import os
import threading
import time
from urllib.request import ProxyHandler, build_opener

from pymesos import Executor, MesosExecutorDriver, decode_data, encode_data


class Obedient(Executor):
    def __init__(self):
        self.stubborn = set()

    def registered(self, driver, executor_info, framework_info, agent_info):
        state = json.load(build_opener(ProxyHandler({})).open(f"http://{os.environ['MESOS_AGENT_ENDPOINT']}/state"))
        print("serving", framework_info["name"], "on", agent_info["hostname"], "alias", state["hostname"])

    def launchTask(self, driver, task):  # noqa: N802
        threading.Thread(target=self.run, args=(driver, task), daemon=True).start()

    def launchTaskGroup(self, driver, tasks):  # noqa: N802
        print("a group of", len(tasks))
        for task in tasks:
            self.launchTask(driver, task)

    def run(self, driver, task):
        def say(state, **more):
            driver.sendStatusUpdate({"task_id": task["task_id"], "state": state, **more})

        verb, _, gate = decode_data(task["data"]).decode().partition(" ")
        if verb == "ignore":
            self.stubborn.add(task["task_id"]["value"])
        seen = {"pid": os.getpid(), "gpus": os.environ["CUDA_VISIBLE_DEVICES"], "labels": task.get("labels")}
        say("TASK_RUNNING", message=json.dumps(seen))
        while gate and not os.path.exists(gate):  # noqa: PTH110
            time.sleep(0.02)
        if verb == "exit":
            os._exit(7)
        if verb == "fail":  # as Toil does, which goes on to say that it finished
            say("TASK_FAILED", message="caf\xe9\0", labels={"labels": [{"key": "wallTime", "value": "1.5"}]})
        if verb in ("fail", "finish"):
            say("TASK_FINISHED", data=task["data"])
        if gate:
            os.remove(gate)  # noqa: PTH107

    def killTask(self, driver, task_id):  # noqa: N802
        if task_id["value"] not in self.stubborn:
            driver.sendStatusUpdate({"task_id": task_id, "state": "TASK_KILLED"})

    def frameworkMessage(self, driver, data):  # noqa: N802
        driver.sendFrameworkMessage(encode_data(decode_data(data).upper()))

    def shutdown(self, driver):
        print("shutting down")


if __name__ == "__main__":
    MesosExecutorDriver(Obedient()).run()
