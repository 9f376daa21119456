import pytest

from tests.rest.stage import add_agent


@pytest.fixture
def agents(db):
    return [add_agent(name, "cpus:8;mem:65536;gpus:4;ports:[7000-7999]") for name in ("gpu-1", "gpu-2")]
