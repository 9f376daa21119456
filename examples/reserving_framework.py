"""A Mesos framework that reserves room on an agent, runs its tasks there, gives the room back and exits.

    export EVENHAND_TOKEN=$(cat ~/.local/share/evenhand/admin-token)
    python3 examples/reserving_framework.py --tasks 3

It needs only the standard library. If it is killed, its reservation stays until somebody deletes it.
"""

import argparse
import base64
import json
import os
import sys
import uuid
from collections.abc import Iterator
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

Json = dict[str, Any]

EACH_TASK = {"cpus": 0.1, "mem": 32}
LIVE = ("TASK_STAGING", "TASK_STARTING", "TASK_RUNNING", "TASK_KILLING")


class Master:
    """The scheduler API: one stream of events, and a request for each call."""

    def __init__(self, url: str, principal: str, secret: str | None) -> None:
        self.url = f"{url.rstrip('/')}/api/v1/scheduler"
        self.headers = {"Content-Type": "application/json"}
        if secret:
            self.headers["Authorization"] = f"Basic {base64.b64encode(f'{principal}:{secret}'.encode()).decode()}"
        self.framework_id: Json | None = None

    def subscribe(self, framework_info: Json) -> Iterator[Json]:
        with self._post("SUBSCRIBE", {"framework_info": framework_info}) as stream:
            self.headers["Mesos-Stream-Id"] = stream.headers["Mesos-Stream-Id"]
            while length := stream.readline():  # RecordIO: a length, a newline, and that many bytes
                yield json.loads(stream.read(int(length)))

    def call(self, kind: str, member: Json | None = None) -> None:
        self._post(kind, member).close()

    def _post(self, kind: str, member: Json | None) -> HTTPResponse:
        body = {"type": kind, "framework_id": self.framework_id, kind.lower(): member}
        return urlopen(Request(self.url, json.dumps(body).encode(), self.headers), timeout=60)


class Framework:
    def __init__(self, master: Master, options: argparse.Namespace) -> None:
        self.master, self.options = master, options
        # The label tells this run's reservation from the role's others.
        self.label = {"key": "run", "value": uuid.uuid4().hex}
        self.has_reserved = self.is_unreserving = False
        self.to_launch = [f"task-{number}" for number in range(options.tasks)]
        self.ended: dict[str, str] = {}

    def run(self) -> bool:
        """Whether every task finished."""
        info = {"user": "", "name": "reserving example", "principal": self.options.principal, "role": self.options.role}
        # Without the capability, nothing is offered on a machine that has GPUs.
        for event in self.master.subscribe(info | {"capabilities": [{"type": "GPU_RESOURCES"}]}):
            member = event.get(event["type"].lower(), {})
            match event["type"]:
                case "SUBSCRIBED":
                    self.master.framework_id = member["framework_id"]
                case "OFFERS":
                    for offer in member["offers"]:
                        self.answer(offer)
                case "UPDATE":
                    self.note(member["status"])
                case "UPDATE_OPERATION_STATUS" if self.is_done_after(member["status"]):
                    self.master.call("TEARDOWN")
                    return set(self.ended.values()) == {"TASK_FINISHED"}
                case "ERROR":
                    sys.exit(member["message"])
        sys.exit("The server closed the stream.")

    def answer(self, offer: Json) -> None:
        """A failed operation leaves things as they were, so each step waits to see the last one's result."""
        count = self.options.tasks
        everything = {"resources": self.reserved(count)}
        if not self.has_reserved and self.tasks_that_fit(offer, reserved=False) >= count:
            self.has_reserved = True
            self.accept(offer, {"type": "RESERVE", "id": {"value": "reserve"}, "reserve": everything})
        elif self.to_launch and self.tasks_that_fit(offer, reserved=True) >= len(self.to_launch):
            tasks, self.to_launch = [self.task(name, offer) for name in self.to_launch], []
            self.accept(offer, {"type": "LAUNCH", "launch": {"task_infos": tasks}})
        elif (
            len(self.ended) == count and not self.is_unreserving and self.tasks_that_fit(offer, reserved=True) >= count
        ):
            self.is_unreserving = True
            self.accept(offer, {"type": "UNRESERVE", "id": {"value": "unreserve"}, "unreserve": everything})
        else:
            self.master.call("DECLINE", {"offer_ids": [offer["id"]], "filters": {"refuse_seconds": 1}})

    def accept(self, offer: Json, operation: Json) -> None:
        no_filter = {"refuse_seconds": 0}  # by default, what is left would not be offered again for 5 seconds
        self.master.call("ACCEPT", {"offer_ids": [offer["id"]], "operations": [operation], "filters": no_filter})

    def note(self, status: Json) -> None:
        name = status["task_id"]["value"]
        if status.get("reason") == "REASON_INVALID_OFFERS":  # the offer was rescinded as it was being accepted
            self.to_launch.append(name)
        elif status["state"] not in LIVE and name not in self.ended:
            self.ended[name] = status["state"]
            print(f"{name}: {status['state']} ({status.get('message', 'no message')})", flush=True)
        if "uuid" in status:
            self.master.call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})

    def is_done_after(self, status: Json) -> bool:
        operation = status["operation_id"]["value"]
        if "uuid" in status:
            self.master.call("ACKNOWLEDGE_OPERATION_STATUS", status | {"uuid": status["uuid"]["value"]})
        if status["state"] == "OPERATION_FINISHED":
            print(f"{operation}d room for {self.options.tasks} tasks", flush=True)
            return operation == "unreserve"
        if "agent_id" in status:
            sys.exit(f"Could not {operation}: {status['message']}")
        self.has_reserved, self.is_unreserving = operation != "reserve", False  # its offer was gone; try the next
        return False

    def reserved(self, tasks: int) -> list[Json]:
        reservation = {"principal": self.options.principal, "labels": {"labels": [self.label]}}
        holder = {"role": self.options.role, "reservation": reservation}
        return [
            {"name": name, "type": "SCALAR", "scalar": {"value": amount * tasks}, **holder}
            for name, amount in EACH_TASK.items()
        ]

    def tasks_that_fit(self, offer: Json, *, reserved: bool) -> int:
        def is_wanted(entry: Json) -> bool:
            labels = entry.get("reservation", {}).get("labels", {}).get("labels", [])
            return self.label in labels if reserved else entry["role"] == "*"

        amounts = {entry["name"]: entry.get("scalar") for entry in offer["resources"] if is_wanted(entry)}
        # Mesos counts in thousandths.
        return min(
            round(amounts[name]["value"] * 1000) // round(each * 1000) if name in amounts else 0
            for name, each in EACH_TASK.items()
        )

    def task(self, name: str, offer: Json) -> Json:
        return {
            "name": name,
            "task_id": {"value": name},
            "agent_id": offer["agent_id"],
            "resources": self.reserved(1),
            "command": {"value": self.options.command},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Reserves room, runs tasks in it, and gives it back.")
    parser.add_argument("--url", default=os.environ.get("EVENHAND_URL", "http://127.0.0.1:5050"))
    parser.add_argument("--principal", default="admin", help="whose token or password is in EVENHAND_TOKEN")
    parser.add_argument("--role", default="default")
    parser.add_argument("--tasks", type=int, default=3)
    parser.add_argument("--command", default="echo hello from $(hostname)")
    options = parser.parse_args()
    if options.tasks < 1:
        parser.error("--tasks must be at least 1")
    try:
        finished = Framework(Master(options.url, options.principal, os.environ.get("EVENHAND_TOKEN")), options).run()
    except HTTPError as error:
        sys.exit(f"The server answered {error.code}: {error.read().decode()}")
    except URLError as error:
        sys.exit(f"Cannot reach {options.url}: {error.reason}")
    sys.exit(0 if finished else 1)


if __name__ == "__main__":
    main()
