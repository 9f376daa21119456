import pytest

from tests.cycles.rows import add_agent
from tests.mesos.scheduler.stage import Inside


@pytest.fixture
def agent(db):
    return add_agent(
        "node", "cpus:16;mem:4096;gpus:4;ports:[7000-7099]", unix_account="root", attributes={"rack": "r7"}
    )


@pytest.fixture
def scheduler(member):
    return Inside(member, "PARTITION_AWARE", role="eng", failover_timeout=60)
