import pytest
from prometheus_client.parser import text_string_to_metric_families

from cluster.tenancy.services import create_role, delete_role
from tests.cycles.rows import add_agent, submit
from tests.support.attempts import run_pool_cycle


def series(client):
    """By name and by the labels' values, in the order of the labels' names."""
    reply = client.get("/metrics", HTTP_ACCEPT="text/plain")
    assert reply["Content-Type"].startswith("text/plain")
    return {
        (sample.name, *(value for name, value in sorted(sample.labels.items()) if name != "pool")): sample.value
        for family in text_string_to_metric_families(reply.content.decode())
        for sample in family.samples
    }


def test_health_needs_no_login(db, client):
    reply = client.get("/health")

    assert (reply.status_code, reply.content) == (200, b"")


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_metrics_need_a_token_or_a_login(db, client, headers):
    assert client.get("/metrics", headers=headers).status_code == 401


def test_metrics_show_the_books(admin, viewer, api_as, signed_in):
    add_agent("n1", "cpus:4;mem:1024")
    create_role({"name": "eng", "weight": 2, "limit": {"cpus": 1.5}}, by=admin)
    submit(admin, role="eng", count=3, resources={"cpus": 0.5, "mem": 64})
    submit(admin, role="eng")
    run_pool_cycle()
    expected = {
        ("evenhand_cycles_total",): 1,
        ("evenhand_agents", "active"): 1,
        ("evenhand_agents", "down"): 0,
        ("evenhand_tasks", "waiting"): 1,
        ("evenhand_resources", "mem"): 1024,
        ("evenhand_allocated", "cpus"): 1.5,
        ("evenhand_role_weight", "eng"): 2,
        ("evenhand_role_dominant_share", "eng"): 0.375,
        ("evenhand_role_allocated", "mem", "eng"): 192,
        ("evenhand_role_limit", "cpus", "eng"): 1.5,
        ("evenhand_role_tasks", "eng", "running"): 3,
    }

    for client in (api_as(viewer), signed_in(viewer)):
        assert expected.items() <= series(client).items()


@pytest.mark.django_db(transaction=True)
def test_a_roles_series_go_when_it_does(admin, api):
    role = create_role({"name": "brief"}, by=admin)
    assert ("evenhand_role_dominant_share", "brief") in series(api)

    delete_role(role, by=admin)

    assert not [key for key in series(api) if "brief" in key]
