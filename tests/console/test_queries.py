from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from cluster.fleet.services import create_reservation, create_window
from cluster.tenancy.services import create_token
from tests.console.addresses import addresses


def test_the_queries_of_no_page_grow_with_the_rows(console, lab, make_user):
    def grow(numbers):
        for number in numbers:
            agent, role, now = f"node-{number}", f"team/part-{number}", timezone.now()
            owner = make_user(f"user-{number}", "member", [role])
            create_token(owner, by=owner)
            lab.agent(agent, "cpus:16;mem:16GiB;gpus:2", f"gpu_model:M{number}")
            done = lab.job(by=owner, role=role)
            lab.job(by=owner, role=role, count=3, resources="cpus:1;gpus:0.75")
            lab.job(by=owner, role=role, resources="cpus:99")
            lab.framework(role, by=owner, name=f"spark-{number}")
            lab.end(done.tasks.get(), exit_code=1)
            span = {"start": (now + timedelta(hours=5)).isoformat(), "end": (now + timedelta(hours=6)).isoformat()}
            create_window({"agents": [agent], **span}, by=lab.admin)
            create_reservation({"role": role, "agent": agent, "resources": "cpus:1"}, by=lab.admin)
        lab.cycle()

    def queries(url):
        with CaptureQueriesContext(connection) as captured:
            assert console.get(url, follow=True).status_code in (200, 400)
        return len(captured)

    grow(range(2))
    routes = addresses()
    urls = [*routes.values(), *(f"{routes[name]}?all=1" for name in ("jobs-cancel", "jobs-priority", "agents-drain"))]
    few = {url: queries(url) for url in urls}
    grow(range(2, 9))
    assert {url: (few[url], count) for url in urls if (count := queries(url)) > few[url]} == {}
