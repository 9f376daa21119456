import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from allocation.errors import BadInput
from cluster.cli.client import Unreachable
from cluster.cli.moving_in.findings import Findings, Quota
from cluster.cli.moving_in.master import Master
from cluster.cli.moving_in.saved import read_answers
from cluster.cli.moving_in.translation import Hostnames, Translation
from tests.support.servers import free_port

FOLDER = Path(__file__).with_name("mesos_answers")
ANSWERS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.iterdir())}
RESOURCES = "cpus:8;mem:1024;disk:1000;ports:[7000-7099]"
NOW = 2e9


def findings_of(*answers):
    findings = Findings()
    assert findings.read(list(answers))
    return findings


def translated(*answers, resources=RESOURCES, reservations=()):
    agents = [{"name": "node-1", "state": "active", "resources": resources}]
    return Translation(findings_of(*answers), agents, list(reservations), {}, NOW)


def test_answers_become_a_document_and_a_list_of_what_is_left():
    translation = translated(*ANSWERS.values())
    imported = {"reason": "Imported from Mesos"}
    assert translation.document() == {
        "roles": [
            {"name": "eng", "weight": 2.5, "guarantee": {"cpus": 2}, "limit": {"cpus": 6, "gpus": 0}},
            {"name": "ops", "guarantee": {"mem": 512}, "limit": {"mem": 512}},
            {"name": "web/edge", "weight": 1},
        ],
        "reservations": [
            {"role": "eng", "agent": "node-1", "resources": {"cpus": 1.5, "disk": 100, "ports": [[7000, 7004]]}}
            | {"principal": "ann", "labels": [{"key": "app", "value": "db"}]},
            {"role": "ops", "agent": "node-1", "resources": {"cpus": 1}, "static": True},
            {"role": "web/edge", "agent": "node-1", "resources": {"cpus": 1}},
        ],
        "maintenance": [
            {"machines": [{"hostname": "node-1"}, {"ip": "10.0.0.7"}], "agents": ["node-1"], **imported}
            | {"start": "2100-01-01T00:00:00.123457Z", "end": "2100-01-01T01:00:00.123457Z"},
            {"machines": [{"hostname": "node-3"}], "agents": [], "down": True, **imported},
        ],
    }
    assert [omission.what for omission in translation.omissions] == [
        "the volume or disk source of disk on Node-1.example.org",
        "the reserved drives on Node-1.example.org",
        "the stacking of cpus on Node-1.example.org",
        "the reservations on node-2",
        "the window of node-3",
    ]


def test_v1_answers_say_the_same():
    agents = [
        {
            "agent_info": {"id": {"value": slave["id"]}, "hostname": slave["hostname"]},
            "total_resources": [entry for entries in slave["reserved_resources_full"].values() for entry in entries]
            + [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 4}, "role": "*"}],
        }
        for slave in ANSWERS["slaves"]["slaves"]
    ]
    members = {
        "get_state": {"get_agents": {"agents": agents}, "get_tasks": {}},
        "get_weights": {"weight_infos": ANSWERS["weights"]},
        "get_roles": {"roles": [{"name": "web/edge", "weight": 1}]},
        "get_quota": {"status": ANSWERS["quota"]},
        "get_maintenance_schedule": {"schedule": ANSWERS["schedule"]},
        "get_maintenance_status": {"status": ANSWERS["status"]},
    }
    answers = [{"type": name.upper(), name: member} for name, member in members.items()]
    assert translated(*answers).document() == translated(*ANSWERS.values()).document()


SLAVES = json.dumps(ANSWERS["slaves"], indent=2)
SAVINGS = {
    "PowerShell's redirection": SLAVES.replace("\n", "\r\n").encode("utf-16"),
    "Notepad": SLAVES.encode("utf-8-sig"),
    "curl -iL": f"HTTP/1.1 307 Temporary Redirect\r\nLocation: //b\r\n\r\nHTTP/2 200\r\n\r\n{SLAVES}".encode(),
    "jq .slaves": json.dumps(ANSWERS["slaves"]["slaves"]).encode(),
    "jq .slaves[]": "\n".join(map(json.dumps, ANSWERS["slaves"]["slaves"])).encode(),
    "ConvertTo-Json": json.dumps({"value": ANSWERS["slaves"]["slaves"], "Count": 2}).encode(),
}


@pytest.mark.parametrize("content", SAVINGS.values(), ids=list(SAVINGS))
def test_an_answer_is_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "saved").write_bytes(content)
    assert findings_of(*read_answers(str(path))) == findings_of(ANSWERS["slaves"])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "curl -L"),
        (b"HTTP/1.1 307 Temporary Redirect\r\n\r\n", "curl -L"),
        (b"HTTP/1.1 401 Unauthorized\r\n\r\n", "a refusal: 401"),
        (b"401 Unauthorized", "not an answer"),
        (b'{"slaves": [', "cut short"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_file_that_holds_no_answer_says_why(tmp_path, content, said):
    (path := tmp_path / "saved").write_bytes(content)
    with pytest.raises(BadInput, match=said):
        read_answers(str(path))


def test_old_quotas_are_limits_too_and_answers_must_agree():
    old = {"name": "eng", "weight": 1, "quota": {"guarantee": {"cpus": 2, "mem": 0}}}
    assert findings_of(old).old_quotas == {"eng": Quota({"cpus": 2}, {"cpus": 2})}
    with pytest.raises(BadInput, match="another weight"):
        findings_of(old, ANSWERS["weights"])


@pytest.mark.parametrize(
    ("hostname", "agent"),
    [("A", "a"), ("a.x", "a"), ("b", "b.x"), ("b.y", None), ("c.x", None), ("10.0.0.2", None), ("old", "a")],
)
def test_a_hostname_means_an_agent_only_if_that_is_plain(hostname, agent):
    hostnames = Hostnames(["a", "b.x", "c", "10"], [hostname, "c.x", "c.y"], {"OLD": "a"})
    assert hostnames.agent_for(hostname) == agent


def test_what_does_not_fit_or_differs_from_what_is_here_is_left_and_said():
    declared = {"id": 7, "role": "ops", "agent": "node-1", "resources": {"cpus": 2}, "static": True, "declared": True}
    here = [declared | {"start": None, "end": None, "count": 1}]
    translation = translated(ANSWERS["slaves"], resources="cpus:8", reservations=here)
    assert [entry["role"] for entry in translation.document()["reservations"]] == ["web/edge"]
    assert [omission.why for omission in translation.omissions[-2:]] == [
        "here the agent is short of disk, ports",
        "it is here already with other resources (reservation 7); change that instead",
    ]
    sums_only = {"hostname": "node-1", "reserved_resources": {"eng": {"cpus": 1}}}
    assert "only their sums" in translated(sums_only).omissions[0].why
    begun = {"machine_ids": {"hostname": "node-1"}, "unavailability": {"start": {"nanoseconds": 1.4e18}}}
    assert "has begun" in translated(begun).warnings[0]


class StandIn(BaseHTTPRequestHandler):
    """A master that leads, or one that redirects to `leader`. Both want ann's password."""

    def do_GET(self):
        name, leader = self.path.rpartition("/")[2], self.server.leader
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'ann:p@ss').decode()}":
            self.send_error(401)
        elif leader:
            self.send_response(307)
            self.send_header("Location", f"//{leader}{self.path}")
            self.end_headers()
        else:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(ANSWERS[name]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def standby():
    masters = [ThreadingHTTPServer(("127.0.0.1", 0), StandIn) for _ in range(2)]
    addresses = [f"127.0.0.1:{master.server_port}" for master in masters]
    for master, leader in zip(masters, (None, addresses[0]), strict=True):
        master.leader = leader
        threading.Thread(target=master.serve_forever, daemon=True).start()
    yield addresses[1]
    for master in masters:
        master.shutdown()
        master.server_close()


def test_a_master_is_followed_to_its_leader_and_no_message_has_the_password(standby):
    assert Master(f"http://ann:p%40ss@{standby}/master/#/").ask("weights") == ANSWERS["weights"]
    for address, said in {
        standby: "needs a login",
        f"http://ann:secret@{standby}": "refused the login of 'ann'",
        f"http://ann:secret@127.0.0.1:{free_port()}": "no answer from the master",
        "http://ann:secret@127.0.0.1:port": "is not an address",
        "zk://ann:secret@127.0.0.1/mesos": "ZooKeeper",
    }.items():
        with pytest.raises((BadInput, Unreachable), match=said) as refusal:
            Master(address).ask("weights")
        assert "secret" not in str(refusal.value)


def test_moving_in_shows_first_is_all_or_nothing_and_can_be_repeated(site, standby):
    server = site.up("--no-agent")
    server.add_agent("node-1", RESOURCES)
    server.post("/api/roles/", {"name": "web", "limit": {"cpus": 0.5}})
    server.post("/api/roles/", {"name": "eng", "max_time_limit": "1h"})
    before = server.get("/api/configuration/")

    shown = server.cli("import-mesos", FOLDER, input="")
    assert (shown.returncode, "give --yes" in shown.stderr) == (2, True)
    assert all(part in shown.stdout for part in ("+ role ops", "~ role eng", "Not imported:", "above its limit"))
    assert "Dry run: 7 changes" in server.cli("import-mesos", *FOLDER.iterdir(), "--dry-run", "--yes").stdout
    server.post("/api/users/", {"username": "operator", "level": "operator"})
    env = {"EVENHAND_URL": server.url, "EVENHAND_TOKEN": server.post("/api/tokens/", {"user": "operator"})["token"]}
    assert "level admin" in site.evenhand("import-mesos", FOLDER, "--yes", env=env).stderr
    assert server.get("/api/configuration/") == before

    env |= {"EVENHAND_TOKEN": server.token, "MESOS_PASSWORD": "p@ss"}
    done = json.loads(site.evenhand("import-mesos", standby, "-u", "ann", "--yes", "--json", env=env).stdout)
    assert (done["applied"], len(done["changes"]), len(done["not_imported"])) == (True, 7, 6)
    eng = server.get("/api/roles/eng/")
    assert (eng["weight"], eng["limit"], eng["max_time_limit"]) == (2.5, {"cpus": 6, "gpus": 0}, 3600)
    assert [window["agents"] for window in server.get("/api/maintenance/")["results"]] == [[], ["node-1"]]
    assert server.get("/maintenance/status")["down_machines"] == [{"hostname": "node-3"}]
    assert "No changes" in server.cli("import-mesos", FOLDER).stdout

    server.add_agent("second", RESOURCES)
    assert "Imported: 1 change." in server.cli("import-mesos", FOLDER, "--agent", "node-2=second", "-y").stdout
    assert [row["agent"] for row in server.get("/api/reservations/")["results"]] == ["node-1", "node-1", "second"]
