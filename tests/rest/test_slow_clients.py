"""Clients that stop half-way, as `evenhand logs 12 | less` does, or a laptop that goes to sleep."""

import base64
import http.client
import socket
from contextlib import closing
from uuid import uuid4

import pytest

from cluster.agent.protocol import POLL, REGISTER, REPORT
from tests.support.servers import DEADLINE

MORE_THAN_THREADS = 10
PIECE = bytes(range(256)) * 16 * 1024
PIECES = 5  # together, more than the sockets' buffers hold


@pytest.fixture(scope="module")
def server(module_site):
    server = module_site.up("--no-agent", env={"EVENHAND_AGENT_TIMEOUT": "1h"})
    yield server
    assert "Traceback" not in server.output


@pytest.fixture(scope="module")
def long_log(server):
    machine = {"identity": str(uuid4()), "host": "node-1", "resources": {"cpus": 1}}
    agent = server.client(server.client(server.read("agent-token")).post(REGISTER, json=machine).json()["credential"])
    server.wait_for_job(server.submit(command="true"), "running")
    attempt = agent.post(POLL, json={}).json()["start"][0]["starts"][0]["attempt"]
    for number in range(PIECES):
        news = {"attempt": attempt, "offset": number * len(PIECE), "output": base64.b64encode(PIECE).decode()}
        agent.post(REPORT, json={"news": [news]}).raise_for_status()
    return f"/api/tasks/{attempt[0]}/log/"


def begin(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=DEADLINE)
    server.site.cleanup.enter_context(closing(connection))
    connection.request(method, path, body, {"Authorization": f"Bearer {server.token}"} | headers)
    return connection


def begin_posting(server, path, part, length):
    return begin(server, "POST", path, part, **{"Content-Type": "application/json", "Content-Length": str(length)})


def test_readers_that_pause_hold_up_nobody_and_lose_nothing(server, long_log):
    paused = [begin(server, "GET", long_log).getresponse() for _ in range(MORE_THAN_THREADS)]

    assert server.api.get("/health").status_code == 200
    assert all(reply.read() == PIECE * PIECES for reply in paused)


def test_senders_that_pause_hold_up_nobody_and_lose_nothing(server):
    bodies = [b'{"name": "paused-%d"}' % number for number in range(MORE_THAN_THREADS)]
    paused = [begin_posting(server, "/api/roles/", body[:5], len(body)) for body in bodies]

    assert server.get("/api/roles/", search="paused")["count"] == 0

    for connection, body in zip(paused, bodies, strict=True):
        connection.send(body[5:])
        assert connection.getresponse().status == 201


def test_a_request_that_is_given_up_half_way_changes_nothing(server):
    server.post("/api/roles/", {"name": "kept"})
    headers = {"Content-Type": "application/json", "Content-Length": "100"}
    connection = begin(server, "PATCH", "/api/roles/kept/", b'{"weight": 2}', **headers)
    server.get("/health")

    connection.sock.shutdown(socket.SHUT_WR)

    assert connection.sock.recv(1) == b""
    assert server.get("/api/roles/kept/")["weight"] == 1
