from contextlib import closing

import pytest

from cluster.agent.work_dir import WorkDir
from tests.agent.harness import CLUSTER, Agent
from tests.agent.steps import set_grace


@pytest.fixture
def server(shared_server):
    """A module's own `shared_server`. A test must see its jobs to their end."""
    set_grace(shared_server, "1h")  # so that a task which ends was not merely killed when its grace ran out
    yield shared_server
    for process in shared_server.site.processes:
        assert "Traceback" not in process.output


@pytest.fixture
def work_dir(site):
    return site.cleanup.enter_context(closing(WorkDir(site.directory / "work")))


@pytest.fixture
def new_agent(site, work_dir):
    return lambda cluster=CLUSTER, **options: site.cleanup.enter_context(closing(Agent(work_dir, cluster, **options)))


@pytest.fixture
def pids(site):
    return site.directory / "pids"
