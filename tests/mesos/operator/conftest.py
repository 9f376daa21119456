import pytest

from tests.mesos.operator.stage import Operator
from tests.rest.stage import add_agent


@pytest.fixture
def mesos(admin):
    return Operator(admin)


@pytest.fixture
def node(member):
    return add_agent("node-1", "cpus:8;mem:4096;ports:[7000-7099]", rack="r7", level=2, vlans="[10-12]")
