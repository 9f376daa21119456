import pytest
from django.utils import timezone

from allocation.attributes import parse_attributes
from allocation.resources import parse_resources
from allocation.specs import AgentSpec
from cluster.cycles.changes import change
from cluster.demo.framework import SimulatedFramework, Trade
from cluster.fleet.registration import register_agent
from cluster.frameworks.models import Framework
from cluster.tenancy.services import create_role
from cluster.workloads.lifecycle import Ending, end_attempts
from cluster.workloads.services import submit_job
from tests.support.attempts import run_pool_cycle


class Lab:
    """Sets a cluster up through the real services and cycles."""

    def __init__(self, admin):
        self.admin = admin

    def agent(self, name="node-1", resources="cpus:8;mem:32GiB", attributes="", **options):
        spec = AgentSpec(name, parse_resources(resources), parse_attributes(attributes))
        return register_agent(spec, **options).agent

    def role(self, name, **written):
        return create_role({"name": name, **written}, by=self.admin)

    def job(self, by=None, **written):
        return submit_job({"name": "train", "command": "python train.py", **written}, by=by or self.admin)

    def framework(self, role="default", tasks=2, by=None, name="spark"):
        """It has launched its tasks, and declined the rest of what it was offered."""
        simulated = SimulatedFramework(Trade(name, role, tasks, "cpus:1;mem:1GiB"), by or self.admin)
        self.cycle()
        simulated.take_turn(timezone.now())
        return Framework.objects.get(pk=simulated.id)

    def cycle(self, now=None):
        run_pool_cycle(now=now)

    def end(self, task, **ending):
        task.refresh_from_db()
        with change() as revision:
            end_attempts([Ending(task.pk, task.attempt, **ending)], revision, timezone.now())


@pytest.fixture
def lab(admin):
    return Lab(admin)


@pytest.fixture
def console(signed_in, admin):
    """The admin's browser."""
    return signed_in(admin)


@pytest.fixture
def shared(lab):
    lab.agent("gpu-1", "cpus:10;mem:100GiB;gpus:4", "gpu_model:A100")
    lab.role("eng", guarantee="cpus:2;gpus:1", limit="cpus:5;gpus:3")
    lab.role("sales")
    jobs = [
        lab.job(role="eng", resources="cpus:3;gpus:2"),
        lab.job(role="sales", count=2, resources="cpus:1;mem:20GiB;gpus:0.25"),
    ]
    lab.cycle()
    return jobs
