"""A real `evenhand up` and a real agent: tasks through a framework, and what open streams cost."""

import itertools
import os
import resource
import sys
import tempfile
import time

import psutil

from tests.benchmarks.bench_live import Figure, Stopwatch, cpu_seconds, timed
from tests.benchmarks.measure import calibrate, report
from tests.support.schedulers import Scheduler, scalar_in, task
from tests.support.servers import Site, wait_for

TASKS = 500
AT_A_TIME = 50
STREAMS = 1000
IDLE_SECONDS = 30


def short_tasks(server):
    """Each has three updates, and each of those is acknowledged by a call of its own."""
    names = map(str, range(TASKS))

    def fill(scheduler, offer):
        tasks = [task(name, offer) for name in itertools.islice(names, int(scalar_in(offer, "cpus")))]
        scheduler.launch(offer, *tasks) if tasks else scheduler.decline(offer, 3600)

    def finished():
        return {status["task_id"]["value"] for status in scheduler.statuses() if status["state"] == "TASK_FINISHED"}

    watch = Stopwatch(server)
    with Scheduler(server, on_offer=fill) as scheduler:
        wait_for(lambda: len(finished()) == TASKS, "the tasks to finish", timeout=600)
        figure = watch.read(f"{TASKS} tasks that end at once, {AT_A_TIME} at a time")
    yield figure
    yield Figure("tasks a second", TASKS / figure.value, "/s")


def open_streams(server):
    process = psutil.Process(server.pid)
    threads, memory = process.num_threads(), process.memory_info().rss
    watch = Stopwatch(server)
    schedulers = [Scheduler(server, reads=False, suppressed_roles=["*"]) for _ in range(STREAMS)]
    yield watch.read(f"{STREAMS:,} frameworks subscribe, one after another")
    before = cpu_seconds(process)
    time.sleep(IDLE_SECONDS)
    yield Figure("their streams, idle", (cpu_seconds(process) - before) / IDLE_SECONDS * 100, "% CPU")
    yield Figure("threads added", process.num_threads() - threads, "threads", 8)
    yield Figure("memory added", (process.memory_info().rss - memory) / 1e6, "MB")
    assert server.get("/api/frameworks/", state="connected", limit=1)["count"] == STREAMS
    yield Figure("stop, with those streams open", timed(server.stop)[0], "s")
    for scheduler in schedulers:
        scheduler.hang_up()


def main():
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 8 * STREAMS), most_files))
    with tempfile.TemporaryDirectory(prefix="evenhand-bench-") as directory, Site(directory, quiet=True) as site:
        server = site.up("--no-agent")
        server.add_agent("node", f"cpus:{AT_A_TIME}")
        figures = [*short_tasks(server), *open_streams(server)]
    machine = f"the calibration loop takes {calibrate():.2f} s; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    header = ["work", "measured", "server's CPU", "at most", ""]
    report(f"Frameworks on a live server ({machine})", header, [figure.row() for figure in figures])
    return int(any(figure.missed for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
