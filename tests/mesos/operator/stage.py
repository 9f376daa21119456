"""A client of the operator routes in this process, and the messages that it sends."""

import base64
import json
import time
from urllib.parse import urlencode

from django.test import Client

from cluster.fleet.ids import agent_id
from cluster.tenancy.services import create_token
from tests.support.schedulers import resources, value

HOUR = 3600 * 10**9


def basic(name, secret):
    return {"Authorization": f"Basic {base64.b64encode(f'{name}:{secret}'.encode()).decode()}"}


class Operator:
    """v0 bodies are labelled as forms, as `curl -d` labels them."""

    def __init__(self, user):
        self.http = Client(enforce_csrf_checks=True, headers=basic(user, create_token(user, by=user)) if user else {})

    def get(self, path, **query):
        reply = self.http.get(path, query)
        assert reply.status_code == 200, reply.content
        return reply.json()

    def send(self, method, path, body=None, expect=200):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        return _checked(self.http.generic(method, path, text, "application/x-www-form-urlencoded"), expect)

    def post(self, path, body, expect=200):
        return self.send("POST", path, body, expect)

    def reserve(self, agent, entries, expect=202, path="/reserve"):
        return self.post(path, urlencode({"slaveId": agent_id(agent.pk), "resources": json.dumps(entries)}), expect)

    def unreserve(self, agent, entries, expect=202):
        return self.reserve(agent, entries, expect, "/unreserve")

    def read(self, type):
        answer = json.loads(_checked(self.http.post("/api/v1", {"type": type}, "application/json"), 200, body=True))
        assert answer.keys() == {"type", type.lower()}
        return answer[type.lower()]

    def call(self, type, expect=200, **member):
        return _checked(self.http.post("/api/v1", {"type": type, type.lower(): member}, "application/json"), expect)

    def slave(self, agent):
        (slave,) = self.get("/slaves", slave_id=agent_id(agent.pk))["slaves"]
        return slave


def _checked(reply, expect, body=False):
    assert reply.status_code == expect, reply.content
    assert body or bool(reply.content) == (expect >= 400)
    assert expect < 400 or reply["Content-Type"].startswith("text/plain")
    return reply.content.decode()


def id_of(agent):
    return value(agent_id(agent.pk))


def reserved(role="eng", principal="admin", labels=None, **amounts):
    """As operators are shown it, in both formats."""
    marking = {"principal": principal} if principal else {}
    if labels:
        marking["labels"] = {"labels": [{"key": key, "value": text} for key, text in labels.items()]}
    both = {"role": role, "reservation": marking, "reservations": [{"type": "DYNAMIC", "role": role, **marking}]}
    return resources(both, **amounts)


def window(*machines, hours=24, duration=HOUR):
    ids = [{"hostname": machine} if isinstance(machine, str) else machine for machine in machines]
    times = {"start": time.time_ns() + int(hours * HOUR), "duration": duration}
    unavailability = {name: {"nanoseconds": amount} for name, amount in times.items() if amount is not None}
    return {"machine_ids": ids, "unavailability": unavailability}
