import pytest

from tests.executors.steps import wait_until_idle


@pytest.fixture(scope="module")
def shared_server(module_site):
    server = module_site.up("--no-agent")
    server.agent = server.add_agent("node", "cpus:8;mem:1024;gpus:4", env={"CUDA_VISIBLE_DEVICES": None})
    server.patch("/api/policy/", {"grace": "1h"})  # so that what ends was not merely killed when its grace ran out
    return server


@pytest.fixture
def server(shared_server):
    """Whatever a test's framework had must be given back once it has gone."""
    yield shared_server
    wait_until_idle(shared_server)
    for process in shared_server.site.processes:
        assert "Traceback" not in process.output
