"""A bare Mesos scheduler, and the messages that it sends.

with Scheduler(server, role="eng") as scheduler:      # subscribed; torn down on leaving
    offer = scheduler.offer()
    scheduler.launch(offer, task("one", offer, "true", cpus=1))
    scheduler.status("one", "TASK_FINISHED")
"""

import contextlib
import http.client
import json
import socket
import threading
from urllib.parse import urlsplit

from tests.support.servers import DEADLINE, wait_for

PATH = "/api/v1/scheduler"


def value(id):
    return {"value": id}


def resources(more=None, **amounts):
    """A list of bounds gives ranges. `more` is added to each entry."""
    return [
        {"name": name, "type": "RANGES", "ranges": {"range": [{"begin": a, "end": b} for a, b in amount]}}
        | (more or {})
        if isinstance(amount, list)
        else {"name": name, "type": "SCALAR", "scalar": value(amount)} | (more or {})
        for name, amount in amounts.items()
    ]


def scalar_in(offer, name):
    return sum(entry["scalar"]["value"] for entry in offer["resources"] if entry["name"] == name)


def task(id, offer, command="true", more=None, **amounts):
    info = {"name": id, "task_id": value(id), "agent_id": offer["agent_id"], "command": value(command)}
    return info | {"resources": resources(**amounts or {"cpus": 1})} | (more or {})


def launch(*tasks):
    return {"type": "LAUNCH", "launch": {"task_infos": list(tasks)}}


def subscription(*capabilities, suppressed_roles=None, credentials=None, id=None, **info):
    info = {"user": "", "name": "test", "capabilities": [{"type": name} for name in capabilities]} | info
    member = {"framework_info": info | {"id": id and value(id)}}
    member |= {"suppressed_roles": suppressed_roles, "credentials": credentials}
    return {"type": "SUBSCRIBE", "framework_id": id and value(id), "subscribe": member}


class Caller:
    """The calls, for whatever has `id` and `post`."""

    def call(self, type, member=None, expect=202):
        status, text = self.post({"type": type, "framework_id": value(self.id), type.lower(): member})
        assert status == expect, f"{type}: {status} {text}"
        return text

    def accept(self, offers, *operations, seconds=0):
        ids = [offer["id"] for offer in (offers if isinstance(offers, list) else [offers])]
        self.call("ACCEPT", {"offer_ids": ids, "operations": operations, "filters": {"refuse_seconds": seconds}})

    def launch(self, offer, *tasks, seconds=0):
        self.accept(offer, launch(*tasks), seconds=seconds)

    def decline(self, offer, seconds=1):
        self.call("DECLINE", {"offer_ids": [offer["id"]], "filters": {"refuse_seconds": seconds}})

    def acknowledge(self, status):
        self.call("ACKNOWLEDGE", {name: status[name] for name in ("agent_id", "task_id", "uuid")})


class Scheduler(Caller):
    """A thread reads its stream into `events`, acknowledges updates, and gives offers to `on_offer` if there is one."""

    def __init__(self, server, *capabilities, token=..., on_offer=None, acknowledges=True, reads=True, **info):
        token = server.token if token is ... else token
        self.events, self.id, self.ended = [], info.get("id"), False
        self._address = urlsplit(server.url).netloc
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._on_offer, self._acknowledges, self._used = on_offer, acknowledges, set()
        connection = http.client.HTTPConnection(self._address, timeout=DEADLINE)
        connection.request("POST", PATH, json.dumps(subscription(*capabilities, **info)), self._headers)
        self.socket = connection.sock.dup()
        self.reply = connection.getresponse()
        assert self.reply.status == 200, f"{self.reply.status} {self.reply.read()}"
        self._headers["Mesos-Stream-Id"] = self.reply.headers["Mesos-Stream-Id"]
        self._read_event()
        self.id = self.events[0].get("subscribed", {}).get("framework_id", {}).get("value", self.id)
        if reads:
            threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(OSError):
            self.post({"type": "TEARDOWN", "framework_id": value(self.id)})
        self.hang_up()

    def hang_up(self):
        with contextlib.suppress(OSError), self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)

    def post(self, body):
        with contextlib.closing(http.client.HTTPConnection(self._address, timeout=DEADLINE)) as connection:
            connection.request("POST", PATH, json.dumps(body), self._headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def heard(self, type):
        return [event.get(type.lower()) for event in list(self.events) if event["type"] == type]

    def offers(self):
        """Those that `offer` has not given out, and that have not been rescinded."""
        gone = self._used | {event["offer_id"]["value"] for event in self.heard("RESCIND")}
        return [
            offer for event in self.heard("OFFERS") for offer in event["offers"] if offer["id"]["value"] not in gone
        ]

    def offer(self, fits=lambda offer: True):
        offer = wait_for(lambda: next(filter(fits, self.offers()), None), "an offer", every=0.01)
        self._used.add(offer["id"]["value"])
        return offer

    def statuses(self, task_id=None):
        statuses = (event["status"] for event in self.heard("UPDATE"))
        return [status for status in statuses if task_id in (None, status["task_id"]["value"])]

    def status(self, task_id, state):
        def found():
            return next((status for status in self.statuses(task_id) if status["state"] == state), None)

        return wait_for(found, f"{task_id} to be {state}", every=0.01)

    def _read_event(self):
        event = json.loads(self.reply.read(int(self.reply.readline())).decode("ascii"))
        self.events.append(event)
        return event

    def _read(self):
        # A call is refused, or fails, only when the stream is ending too.
        with contextlib.suppress(OSError, ValueError, AssertionError, http.client.HTTPException), self.reply:
            while event := self._read_event():
                if self._acknowledges and "uuid" in (status := event.get("update", {}).get("status", {})):
                    self.acknowledge(status)
                for offer in event.get("offers", {}).get("offers", ()) if self._on_offer else ():
                    self._on_offer(self, offer)
        self.ended = True
