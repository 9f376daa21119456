"""What frameworks' tasks cost a real agent and server, as commands and on a pymesos executor; an idle agent."""

import os
import tempfile
import time

import psutil

from tests.benchmarks.bench_live import cpu_seconds
from tests.benchmarks.measure import calibrate, report
from tests.executors.steps import errand, executor, framework
from tests.support.schedulers import task
from tests.support.servers import Site, wait_for

TASKS = 200
SIZE = 0.001
IDLE_SECONDS = 15


def idle(work, agent):
    before = cpu_seconds(agent)
    time.sleep(IDLE_SECONDS)
    return work, f"{agent.memory_info().rss / 1e6:.1f} MB", f"{(cpu_seconds(agent) - before) / IDLE_SECONDS:.2%}"


def burst(work, scheduler, server, agent, new_task):
    """From one ACCEPT. The framework acknowledges each update, one after another, as pymesos does."""

    def succeeded():
        return server.get("/api/jobs/", state="succeeded", limit=1)["count"]

    def heard():
        return {status["task_id"]["value"] for status in scheduler.statuses() if status["state"] == "TASK_FINISHED"}

    processes = agent, psutil.Process(server.pid)
    offer, goal = scheduler.offer(), succeeded() + TASKS
    began, before = time.perf_counter(), list(map(cpu_seconds, processes))
    scheduler.launch(offer, *(new_task(f"task-{number}", offer) for number in range(TASKS)))
    wait_for(lambda: succeeded() == goal, "the tasks to end", timeout=600, every=0.25)
    ended = time.perf_counter()
    wait_for(lambda: len(heard()) == TASKS, "the framework to hear of it", timeout=600, every=0.25)
    spent = (cpu_seconds(process) - earlier for process, earlier in zip(processes, before, strict=True))
    times = (f"{moment - began:.1f} s" for moment in (ended, time.perf_counter()))
    return work, *times, *(f"{seconds / TASKS * 1000:.1f} ms" for seconds in spent)


def main():
    with tempfile.TemporaryDirectory(prefix="evenhand-bench-") as directory, Site(directory, quiet=True) as site:
        server = site.up("--no-agent")
        agent = psutil.Process(server.add_agent("node", "cpus:64").pid)
        idling = [idle("with nothing", agent)]
        with framework(server) as scheduler:
            commands = burst("commands", scheduler, server, agent, lambda *of: task(*of, cpus=SIZE))
        with framework(server) as scheduler:
            handed = burst(
                "an executor", scheduler, server, agent, lambda *of: errand(*of, "finish", executor(), cpus=SIZE)
            )
            time.sleep(10)  # a process is watched more closely while it is young
            idling.append(idle("with an executor, after those tasks", agent))
    machine = f"the calibration loop takes {calibrate():.2f} s; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    header = ["run by", "all ended after", "all heard after", "agent's CPU a task", "server's CPU a task"]
    report(f"{TASKS} tasks of a framework that end at once ({machine})", header, [commands, handed])
    report("An idle agent", ["", "memory", "of a core"], idling)


if __name__ == "__main__":
    main()
