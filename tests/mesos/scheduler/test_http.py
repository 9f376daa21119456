"""The scheduler API on the wire: headers, records, and streams that end."""

import base64
import json
import socket

import psutil
import pytest

from tests.support.schedulers import PATH, Scheduler, subscription, task, value
from tests.support.servers import EVENHAND, Server, wait_for

JSON = {"Content-Type": "application/json"}
# The real server, with two of its waits shortened.
HURRIED = """
from cluster.mesos import streams
streams.UNREAD_SECONDS = streams.HEARTBEAT_SECONDS = 2
import cluster.cli.__main__
"""


@pytest.fixture(scope="module")
def server(module_site):
    server = Server(module_site, ["--no-agent", "--anonymous-user", "guest"], {"EVENHAND_ALLOWED_HOSTS": "x"}, None)
    server.command[: len(EVENHAND)] = [EVENHAND[0], "-c", HURRIED]
    yield server.start()
    assert "ERROR" not in server.output


def state_of(server, scheduler):
    return server.get("/api/frameworks/", mesos_id=scheduler.id)["results"][0]["state"]


@pytest.mark.parametrize(
    ("method", "headers", "body", "status"),
    [
        ("GET", JSON, b"", 405),
        ("POST", {}, b"{}", 400),
        ("POST", {"Content-Type": "application/x-protobuf"}, b"{}", 415),
        ("POST", JSON | {"Accept": "application/x-protobuf"}, b"{}", 406),
        ("POST", JSON | {"Host": "elsewhere.example"}, json.dumps(subscription()).encode(), 400),
        ("POST", JSON, b"{", 400),
        ("POST", JSON, b"\xff\xfe\xfd", 400),
        ("POST", JSON, b"[" * 100_000, 400),
        ("POST", JSON | {"Authorization": "Basic !"}, b"{}", 401),
    ],
    ids=lambda part: str(part)[:40],
)
def test_refusals_are_plain_text_on_a_connection_that_closes(server, method, headers, body, status):
    reply = server.api.request(method, PATH, headers=headers, content=body)
    assert (reply.status_code, reply.headers["connection"]) == (status, "close")
    assert reply.headers["content-type"].startswith("text/plain")
    assert reply.headers.get("allow") == ("POST" if status == 405 else None)
    assert reply.headers.get("www-authenticate", "").startswith("Basic realm=") == (status == 401)


def test_a_body_past_the_limit_is_refused_unread(server):
    with socket.create_connection(("127.0.0.1", server.api.base_url.port)) as connection:
        head = f"POST {PATH} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: {2**30}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path", [PATH, f"/master{PATH}/"])
def test_a_stream_is_chunked_records_with_heartbeats(server, path):
    with server.api.stream("POST", path, json=subscription()) as reply:
        assert (reply.headers["transfer-encoding"], reply.headers["content-type"]) == ("chunked", "application/json")
        chunks = reply.iter_raw()
        length, _, rest = next(chunks).partition(b"\n")
        assert json.loads(rest[: int(length)])["type"] == "SUBSCRIBED"
        assert rest[int(length) :] == b'20\n{"type":"HEARTBEAT"}'
        assert path != PATH or next(chunks) == b'20\n{"type":"HEARTBEAT"}'


def test_records_are_ascii_and_a_heartbeat_follows_each_burst(server):
    with Scheduler(server) as scheduler:
        scheduler.call("KILL", {"task_id": value("tâche")})
        scheduler.status("tâche", "TASK_LOST")
        wait_for(lambda: scheduler.events[-1]["type"] == "HEARTBEAT", timeout=1)


def test_an_anonymous_client_acts_as_the_account_that_was_made_for_it(server):
    with Scheduler(server, token=None, principal="toil") as scheduler:
        scheduler.call("REVIVE")
        assert server.get("/api/frameworks/", owner="guest")["results"][0]["roles"] == ["default"]
    refused = Scheduler(server, token=None, role="eng")
    wait_for(lambda: refused.ended)
    refused.hang_up()
    assert "guest may not run jobs in the role 'eng'" in refused.heard("ERROR")[0]["message"]


def test_a_second_subscription_ends_the_first_and_hanging_up_ends_the_second(server):
    first = Scheduler(server, failover_timeout=1)
    second = Scheduler(server, id=first.id, failover_timeout=1)
    wait_for(lambda: first.ended)
    first.hang_up()
    assert (first.heard("ERROR"), state_of(server, second)) == ([{"message": "Framework failed over"}], "connected")
    second.hang_up()
    wait_for(lambda: state_of(server, second) == "removed")


def test_a_stream_that_nobody_reads_is_closed(server):
    scheduler = Scheduler(server, reads=False, failover_timeout=600)
    asked = {"tasks": [{"task_id": value(f"{number:010000}")} for number in range(1200)]}
    scheduler.call("RECONCILE", asked)
    wait_for(lambda: state_of(server, scheduler) == "disconnected")
    port = scheduler.socket.getsockname()[1]
    assert port not in [one.raddr.port for one in psutil.Process(server.pid).net_connections() if one.raddr]
    scheduler.hang_up()


def test_streams_cost_no_threads(server):
    before = psutil.Process(server.pid).num_threads()
    schedulers = [Scheduler(server, reads=False) for _ in range(30)]
    assert psutil.Process(server.pid).num_threads() <= before + 8
    for scheduler in schedulers:
        scheduler.hang_up()
    wait_for(lambda: server.get("/api/frameworks/", state="connected")["count"] == 0)


def test_servers_that_share_only_the_database_serve_one_framework(site):
    env = {"DATABASE_URL": site.postgres().url}
    leader = site.up("--no-agent", env=env)
    other = site.up("--no-agent", "--no-cycles", env=env)
    leader.add_agent("node", "cpus:2")
    first = Scheduler(other, failover_timeout=600)
    offer = first.offer()
    data = {"data": base64.b64encode(b"\0").decode()}
    first.launch(offer, task("quick", offer, more=data), task("long", offer, "exec sleep 600"))
    first.status("quick", "TASK_FINISHED")
    with Scheduler(leader, id=first.id) as second:
        wait_for(lambda: first.heard("ERROR"))
        first.hang_up()
        second.call("KILL", {"task_id": value("long")})
        second.status("long", "TASK_KILLED")
    assert "Traceback" not in leader.output + other.output
