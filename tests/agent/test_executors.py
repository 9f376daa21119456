"""The Executor API on a real port. The test is the server, and also speaks for the executor, whose process sleeps."""

import base64
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from uuid import uuid4

import pytest

from cluster.agent.executors import peers
from cluster.agent.protocol import (
    AttemptId,
    ExecutorTerms,
    Handing,
    Handover,
    Launch,
    Message,
    Orders,
    Receipt,
    Stop,
)
from tests.agent.steps import living, pids_in
from tests.support.servers import DEADLINE, wait_for
from tests.support.skips import require_program

EXECUTOR, A, B = AttemptId(1, 1), AttemptId(2, 1), AttemptId(3, 1)
NAMES = {A: "a", B: "b"}
IDS = {"framework_id": {"value": "fw"}, "executor_id": {"value": "ex"}}
GREETING = {"framework_info": {"name": "etl"}, "agent_info": {"id": {"value": "agent-1"}, "hostname": "node-1"}}
JSON = {"Content-Type": "application/json"}


def status(task, state, **more):
    uuid = base64.b64encode(uuid4().bytes).decode()
    return {"task_id": {"value": task}, "state": state, "source": "SOURCE_EXECUTOR", "uuid": uuid} | more


class Stage:
    def __init__(self, site, new_agent, *, recovers=False, shutdown_seconds=600.0, gpus=()):
        self._site, self._new_agent = site, new_agent
        self.agent = new_agent()
        variables, pids = site.new_path("variables"), site.new_path("pids")
        launch = Launch("fw", "agent-1", "ex", executor=ExecutorTerms(GREETING, recovers, shutdown_seconds))
        self.agent.start(f"env > {variables}; echo $$ > {pids}; exec sleep 600", EXECUTOR, gpus, launch=launch)
        [self.pid] = pids_in(pids)
        self.env = dict(line.split("=", 1) for line in variables.read_text().splitlines())
        self.endpoint = self.env["MESOS_AGENT_ENDPOINT"]

    def request(self, method, path, body=None, headers=JSON):
        connection = http.client.HTTPConnection(self.endpoint, timeout=DEADLINE)
        connection.request(method, path, body, headers)
        return self._site.cleanup.enter_context(closing(connection)).getresponse()

    def call(self, type, **members):
        return self.request("POST", "/api/v1/executor", json.dumps({"type": type, **IDS, **members}))

    def subscribe(self, **pending):
        self.stream = self.call("SUBSCRIBE", subscribe=pending)
        assert self.event() == {"type": "SUBSCRIBED", "subscribed": GREETING}
        return self

    def event(self):
        """The next that is not a heartbeat."""
        while (event := json.loads(self.stream.read(int(self.stream.readline()))))["type"] == "HEARTBEAT":
            pass
        return event

    def update(self, task, state, **more):
        said = status(task, state, **more)
        assert self.call("UPDATE", update={"status": said}).status == 202
        assert self.event()["acknowledged"] == {"task_id": {"value": task}, "uuid": said["uuid"]}
        return said

    def order(self, **orders):
        self.agent.supervisor.obey(Orders(**orders))

    def hand_over(self, *tasks, as_group=False, gpus=()):
        handings = tuple(Handing(task, {"task_id": {"value": NAMES[task]}}, gpus) for task in tasks)
        self.order(hand_over=(Handover(EXECUTOR, handings, as_group),))

    def launch(self, task):
        self.hand_over(task)
        assert self.event() == {"type": "LAUNCH", "launch": {"task": {"task_id": {"value": NAMES[task]}}}}

    def is_quiet(self):
        """Events keep their order, so none is on its way if an acknowledgement comes next."""
        return bool(self.update("unknown", "TASK_RUNNING"))

    def news(self, id):
        return next((news for news in self.agent.supervisor.report().news if news.attempt == id), None)

    def end_of(self, id):
        end = wait_for(lambda: (news := self.news(id)) and news.end, f"{id} to end", every=0.01)
        self.agent.supervisor.acknowledge(Receipt(closed=(id,)))
        return end

    def restart_agent(self):
        """As when its process dies: the port closes, and nothing else is done."""
        self.agent.close()
        self.agent.supervisor._host._endpoint.close()
        self.agent = self._new_agent()


@pytest.fixture
def new_stage(site, new_agent):
    return lambda **options: Stage(site, new_agent, **options)


@pytest.fixture
def stage(new_stage):
    return new_stage().subscribe()


def test_an_agent_without_executors_has_not_loaded_their_code():
    heavy = "[name for name in sys.modules if name.startswith(('cluster.agent.executors', 'http.server', 'pydantic'))]"
    check = f"import sys, cluster.agent.command; print({heavy})"

    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"


def test_its_environment_and_process_group(new_stage):
    stage = new_stage(shutdown_seconds=5.0, gpus=(1,))

    assert os.getpgid(stage.pid) == stage.pid
    assert not list(os.scandir(stage.env["MESOS_SANDBOX"]))
    assert stage.endpoint.startswith("127.0.0.1:")
    assert stage.env["CUDA_VISIBLE_DEVICES"] == "6"
    assert {name: value for name, value in stage.env.items() if name.startswith("MESOS_")} == {
        "MESOS_AGENT_ENDPOINT": stage.endpoint,
        "MESOS_FRAMEWORK_ID": "fw",
        "MESOS_EXECUTOR_ID": "ex",
        "MESOS_AGENT_ID": "agent-1",
        "MESOS_SLAVE_ID": "agent-1",
        "MESOS_DIRECTORY": stage.env["PWD"],
        "MESOS_SANDBOX": stage.env["PWD"],
        "MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD": "5secs",
    }


def test_records_are_ascii_and_each_burst_ends_in_a_heartbeat(new_stage):
    stage = new_stage()
    stage.order(hand_over=(Handover(EXECUTOR, (Handing(A, {"task_id": {"value": "é\n"}}),)),))

    stream = stage.call("SUBSCRIBE")

    assert (stream.status, stream.getheader("Transfer-Encoding")) == (200, "chunked")
    burst = b""
    while b"HEARTBEAT" not in burst:
        burst += stream.read1()
    assert burst.endswith(
        b'68\n{"type":"LAUNCH","launch":{"task":{"task_id":{"value":"\\u00e9\\n"}}}}20\n{"type":"HEARTBEAT"}'
    )


def test_updates_pass_untouched_once_each_and_none_follows_the_end(stage):
    stage.launch(A)
    running = stage.update("a", "TASK_RUNNING", data="AAE=", labels={"labels": [{"key": "k", "value": "v"}]})
    stage.update("a", "TASK_RUNNING", uuid=running["uuid"])
    failed = stage.update("a", "TASK_FAILED", message="3", timestamp=12.5)
    stage.update("a", "TASK_FINISHED")

    news = stage.news(A)

    assert [(update.number, update.status) for update in news.updates] == [(1, running), (2, failed)]
    assert (news.end.exit_code, news.end.message) == (None, "Its executor reported TASK_FAILED.")


def test_a_repeated_order_launches_nothing(stage):
    stage.launch(A)

    stage.hand_over(A)

    assert stage.is_quiet()
    assert [holding.attempt for holding in stage.agent.supervisor.poll().holding] == [EXECUTOR, A]


def test_a_task_learns_its_gpus_from_a_label(stage):
    stage.hand_over(A, gpus=(0, 1))

    assert stage.event()["launch"]["task"]["labels"] == {"labels": [{"key": "CUDA_VISIBLE_DEVICES", "value": "4,6"}]}


def test_calls_are_refused_as_mesos_refuses_them(new_stage):
    stage = new_stage()

    def update(**changes):
        return stage.call("UPDATE", update={"status": status("a", "TASK_RUNNING") | changes})

    assert stage.call("HEARTBEAT").status == 403
    stage.subscribe()
    wrong = [
        stage.call("HEARTBEAT", executor_id={"value": "other"}),
        stage.call("HEARTBEAT", framework_id={"value": "other"}),
        stage.call("DANCE"),
        stage.call("UPDATE"),
        stage.call("MESSAGE", message={"data": "a"}),
        update(state="TASK_STAGING"),
        update(source="SOURCE_MASTER"),
        update(uuid=None),
        update(uuid="AAAA"),
        update(executor_id={"value": "other"}),
        update(container_status=json.loads('{"a":' * 50 + "1" + "}" * 50)),
        update(message="x" * 3_000_000),
        stage.request("POST", "/api/v1/executor", b"{\xff"),
        stage.request("POST", "/api/v1/executor", b"{}", {}),
    ]
    assert [answer.status for answer in wrong] == [400] * len(wrong)
    assert stage.request("POST", "/api/v1/executor", b"", {"Content-Type": "application/x-protobuf"}).status == 415
    assert stage.request("POST", "/api/v1/executor", b"", JSON | {"Accept": "text/html"}).status == 406
    assert stage.request("POST", "/api/v1/executor", None, {"Content-Length": "99999999999"}).status == 413
    assert stage.request("GET", "/api/v1/executor").getheader("Allow") == "POST"
    assert stage.request("GET", "/files").status == 404
    assert stage.is_quiet()


def test_calls_are_read_loosely_and_their_connections_closed(stage):
    stage.launch(A)
    said = status("a", "TASK_RUNNING", healthy="true", timestamp="7", labels={"labels": {"key": "k"}}, data=None, odd=1)
    uuid, said["uuid"] = said["uuid"], said["uuid"] + "\n"
    body = json.dumps({"type": "UPDATE", **IDS, "update": {"status": said}}).encode()

    answer = stage.request("POST", "/api/v1/executor/", iter([body[:9], body[9:]]))

    assert (answer.status, answer.getheader("Connection")) == (202, "close")
    [update] = stage.news(A).updates
    assert update.status["uuid"] == uuid
    assert [update.status[name] for name in ("healthy", "timestamp", "labels")] == [True, 7, {"labels": [{"key": "k"}]}]


def test_messages_wait_for_the_subscription_and_come_once(new_stage):
    stage = new_stage()
    stage.order(messages=(Message(EXECUTOR, 1, b"hello"),))
    stage.subscribe()
    stage.order(messages=(Message(EXECUTOR, 1, b"hello"), Message(EXECUTOR, 2, b"\xff")))

    assert [stage.event()["message"], stage.event()["message"]] == [{"data": "aGVsbG8="}, {"data": "/w=="}]
    assert stage.agent.supervisor.poll().holding[0].heard == 2

    assert stage.call("MESSAGE", message={"data": "aGk="}).status == 202
    report = stage.agent.supervisor.report()
    assert [message.data for message in report.messages] == [b"hi"]
    stage.agent.supervisor.note_delivery(report)
    assert not stage.agent.supervisor.report()


def test_a_kill_is_passed_on_with_its_grace(stage):
    stage.launch(A)

    stage.order(stop=(Stop(A, kill_at=1, seconds_left=600),))

    kill = stage.event()["kill"]
    assert kill["task_id"] == {"value": "a"}
    assert 500e9 < kill["kill_policy"]["grace_period"]["nanoseconds"] <= 600e9
    stage.update("a", "TASK_KILLED")
    assert stage.end_of(A).stopped
    assert living([stage.pid])


def test_an_executor_that_ignores_a_kill_is_ended_with_all_its_tasks(new_stage, monkeypatch):
    monkeypatch.setattr("cluster.agent.executors.executor.REPORTING_SECONDS", 0)
    stage = new_stage(shutdown_seconds=0.1).subscribe()
    stage.launch(A)
    stage.launch(B)

    stage.order(stop=(Stop(A, kill_at=1, seconds_left=0),))

    assert [stage.event()["type"], stage.event()["type"]] == ["KILL", "SHUTDOWN"]
    assert stage.end_of(A).stopped
    assert not living([stage.pid])
    assert stage.end_of(B).message == "The executor was ended, since it did not stop a task in time."


def test_a_group_is_launched_in_one_event_or_not_at_all(new_stage):
    stage = new_stage()
    stage.hand_over(A, B, as_group=True)
    stage.order(stop=(Stop(A, kill_at=1, seconds_left=600),))
    assert {stage.end_of(task).reason for task in (A, B)} == {"REASON_TASK_KILLED_DURING_LAUNCH"}
    assert stage.subscribe().is_quiet()

    stage.hand_over(A, B, as_group=True)

    tasks = [{"task_id": {"value": "a"}}, {"task_id": {"value": "b"}}]
    assert stage.event() == {"type": "LAUNCH_GROUP", "launch_group": {"task_group": {"tasks": tasks}}}
    assert stage.is_quiet()


def test_shutdown_comes_as_an_event_and_then_as_sigkill(stage):
    stage.order(stop=(Stop(EXECUTOR, kill_at=1, seconds_left=600),))
    assert stage.event() == {"type": "SHUTDOWN"}

    stage.order(stop=(Stop(EXECUTOR, kill_at=2, seconds_left=0.2),))

    end = stage.end_of(EXECUTOR)
    assert (end.stopped, end.exit_code) == (True, 128 + signal.SIGKILL)


def test_its_exit_fails_its_live_tasks_and_is_told_after_them(stage):
    stage.launch(A)
    stage.launch(B)
    stage.update("a", "TASK_FINISHED")

    os.kill(stage.pid, signal.SIGKILL)

    assert stage.end_of(B).reason == "REASON_EXECUTOR_TERMINATED"
    assert stage.news(EXECUTOR).end is None
    assert stage.end_of(A).exit_code == 0
    assert stage.end_of(EXECUTOR).exit_code == 128 + signal.SIGKILL
    with pytest.raises(ConnectionRefusedError):
        stage.call("HEARTBEAT")


def test_one_that_never_subscribes_is_ended(new_stage, monkeypatch):
    stage = new_stage()
    stage.hand_over(A)

    monkeypatch.setattr("cluster.agent.executors.executor.SUBSCRIBE_SECONDS", 0)

    assert stage.end_of(A).reason == "REASON_EXECUTOR_REGISTRATION_TIMEOUT"
    assert not living([stage.pid])


def test_the_next_agent_ends_one_that_cannot_recover_and_keeps_its_updates(stage):
    stage.launch(A)
    stage.launch(B)
    finished = stage.update("a", "TASK_FINISHED")

    stage.restart_agent()

    assert [update.status for update in stage.news(A).updates] == [finished]
    assert stage.end_of(A).exit_code == 0
    end = stage.end_of(B)
    assert (end.lost, end.reason) == (True, "REASON_AGENT_RESTARTED")
    assert not living([stage.pid])


def test_one_that_recovers_keeps_its_tasks_and_is_never_sent_one_twice(new_stage):
    stage = new_stage(recovers=True).subscribe()
    stage.launch(A)
    stage.launch(B)
    stage.order(messages=(Message(EXECUTOR, 1, b""),))
    running = status("a", "TASK_RUNNING")

    stage.restart_agent()
    stage.hand_over(A)
    stage.order(messages=(Message(EXECUTOR, 1, b""),))
    stage.subscribe(unacknowledged_tasks=[{"task_id": {"value": "a"}}], unacknowledged_updates=[{"status": running}])

    assert stage.env["MESOS_CHECKPOINT"] == "1"
    assert stage.event()["acknowledged"]["uuid"] == running["uuid"]
    finished = stage.update("a", "TASK_FINISHED")
    assert [update.status for update in stage.news(A).updates] == [running, finished]
    assert stage.end_of(B).message == "It did not reach its executor."


def test_the_next_agent_finishes_a_shutdown(new_stage):
    stage = new_stage(recovers=True, shutdown_seconds=1.0).subscribe()
    stage.order(stop=(Stop(EXECUTOR, kill_at=1, seconds_left=600),))

    stage.restart_agent()

    assert stage.end_of(EXECUTOR).exit_code == 128 + signal.SIGKILL


def test_a_journal_that_was_cut_short_loses_only_what_was_never_acknowledged(new_stage, work_dir):
    stage = new_stage(recovers=True).subscribe()
    stage.launch(A)
    running = stage.update("a", "TASK_RUNNING")
    [journal] = work_dir.attempts.glob("*/executor/tasks/*")
    journal.write_bytes(journal.read_bytes() + b'{"status":{"task_')

    stage.restart_agent()
    finished = stage.subscribe().update("a", "TASK_FINISHED")
    stage.restart_agent()

    assert [update.status for update in stage.news(A).updates] == [running, finished]


def test_state_names_the_agent_and_the_callers_executors(stage):
    stage.launch(A)

    assert json.load(stage.request("GET", "/state")) == {
        "version": "1.11.0",
        "id": "agent-1",
        "hostname": "node-1",
        "frameworks": [{"id": "fw", "name": "etl", "executors": [{"id": "ex", "tasks": [{"id": "a"}]}]}],
    }


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as another user")
def test_another_account_is_told_nothing(stage):
    def as_nobody(path, *flags):
        command = [require_program("curl"), "-s", "--noproxy", "*", "-w", " %{http_code}", *flags]
        return subprocess.check_output([*command, f"http://{stage.endpoint}{path}"], user="nobody", text=True)

    subscribe = ("-H", "Content-Type: application/json", "-d", json.dumps({"type": "SUBSCRIBE", **IDS}))

    assert as_nobody("/api/v1/executor", *subscribe).endswith("runs as your Unix account 400")
    assert as_nobody("/state") == "No executor runs as your Unix account 403"
    assert stage.is_quiet()
    assert int(stage.endpoint.partition(":")[2]) < 1024


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run an executor as another user")
def test_an_executor_under_another_account_than_the_agents_is_answered(new_agent):
    agent, launch = new_agent(), Launch("fw", "agent-1", "ex", executor=ExecutorTerms(GREETING, False, 5.0))
    command = f'{require_program("curl")} -s "http://$MESOS_AGENT_ENDPOINT/state"'

    agent.start(command, EXECUTOR, account="nobody", launch=launch)

    assert json.loads(agent.result()[0])["hostname"] == "node-1"


@pytest.mark.parametrize("by_netlink", [True, False])
def test_a_peer_is_known_by_its_account_only_while_it_is_there(monkeypatch, by_netlink):
    if not by_netlink:
        monkeypatch.setattr(peers, "_NETLINK_SOCK_DIAG", 9999)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(own := listener.getsockname()):
            connection, peer = listener.accept()
            assert peers.uid_of(peer, own) == os.geteuid()
        with connection:
            assert peers.uid_of(peer, own) is None
