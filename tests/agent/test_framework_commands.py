"""Frameworks' command tasks on real processes, with the test as the server."""

import gzip
import os
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cluster.agent.protocol import Download, Launch, Orders, Stop
from tests.agent.harness import FIRST
from tests.agent.steps import pids_in
from tests.support.servers import wait_for
from tests.support.skips import require_program


def launch(**fields):
    return Launch("framework-1", "agent-1", "web.1", "web.1", **fields)


def states(agent):
    return [update.status["state"] for news in agent.supervisor.report().news for update in news.updates]


@pytest.fixture
def files(site):
    folder = site.directory / "files"
    folder.mkdir()
    (folder / "words").write_text("some words\n")
    return folder


@pytest.fixture
def web(files):
    require_program("curl")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=files)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_sees_mesos_variables_and_no_stray_descriptor(new_agent):
    agent = new_agent()
    command = 'echo $MESOS_FRAMEWORK_ID $MESOS_SLAVE_ID $MESOS_TASK_ID; [ "$MESOS_SANDBOX" = "$PWD" ] && ls /proc/$$/fd'

    agent.start(command, env={"MESOS_TASK_ID": "forged"}, launch=launch())

    assert agent.result()[0].split() == b"framework-1 agent-1 web.1 0 1 2".split()


def test_arguments_are_all_of_argv(new_agent):
    agent = new_agent()

    agent.start(("-a name", "/proc/self/cmdline"), launch=launch(program="cat"))

    assert agent.result()[0] == b"-a name\0/proc/self/cmdline\0"


def test_a_variable_may_have_a_name_that_no_shell_allows(new_agent):
    agent = new_agent()

    agent.start(
        (shutil.which("printenv"), "app.mode", "PATH"), env={"app.mode": "a 'b' $c", "PATH": "/none"}, launch=launch()
    )

    assert agent.result()[0] == b"a 'b' $c\n/none\n"


def test_it_is_running_only_once_its_downloads_are_done(new_agent, files, pids):
    os.mkfifo(slow := files / "slow")
    agent = new_agent()
    agent.start(f"echo $$ >> {pids}; exec sleep 600", launch=launch(downloads=(Download(str(slow), "slow"),)))

    with slow.open("w"):
        assert states(agent) == ["TASK_STARTING"]
    pids_in(pids)

    wait_for(lambda: states(agent) == ["TASK_STARTING", "TASK_RUNNING"], "it to be running")
    agent.supervisor.note_delivery(agent.supervisor.report())
    assert states(agent) == []
    agent.supervisor.obey(Orders(stop=(Stop(FIRST, kill_at=1, seconds_left=600),)))
    assert agent.result()[1].stopped
    assert states(agent) == ["TASK_KILLING"]


def test_one_that_ended_under_an_earlier_agent_still_tells_that_it_ran(new_agent):
    agent = new_agent()
    agent.start("true", launch=launch())
    agent.result()
    agent.close()

    successor = new_agent()

    assert successor.result()[1].exit_code == 0
    assert states(successor) == ["TASK_STARTING", "TASK_RUNNING"]


def test_downloads_are_unpacked_named_and_made_executable(new_agent, files, web):
    require_program("unzip")
    with tarfile.open(files / "a.tar.gz", "w:gz") as archive:
        archive.add(files / "words", "from/tar")
    with zipfile.ZipFile(files / "b.ZIP", "w") as archive:
        archive.write(files / "words", "from/zip")
    (files / "c.gz").write_bytes(gzip.compress(b"from gzip\n"))
    (files / "tool").write_text("#!/bin/sh\ncat from/tar from/zip c\n")
    downloads = (
        Download(f'{web}/a.tar.gz?say="[1]"\\', "a.tar.gz", extract=True),
        Download(f"{files}/b.ZIP", "b.ZIP", extract=True),
        Download(f"{web}/c.gz", "c.gz", extract=True),
        Download(f"{web}/c.gz", "-kept $(whole).gz"),
        Download(f"{web}/tool", "bin/my tool", executable=True),
    )
    agent = new_agent()

    agent.start("'bin/my tool'; ls -- -*", launch=launch(downloads=downloads))

    assert agent.result()[0] == b"some words\nsome words\nfrom gzip\n-kept $(whole).gz\n"


@pytest.mark.parametrize(("source", "cause"), [("{web}/missing", b"404"), ("{files}/missing", b"No such file")])
def test_a_failed_download_fails_the_task_before_it_runs(new_agent, files, web, source, cause):
    agent = new_agent()

    agent.start("echo ran", launch=launch(downloads=(Download(source.format(web=web, files=files), "missing"),)))

    output, end = agent.result()
    assert cause in output
    assert output.endswith(b"[evenhand: could not fetch missing]\n")
    assert (end.reason, states(agent)) == ("REASON_CONTAINER_LAUNCH_FAILED", ["TASK_STARTING"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run tasks as another user")
def test_a_download_can_read_only_what_the_tasks_account_can(new_agent, files):
    (files / "words").chmod(0o600)
    agent = new_agent()

    agent.start("cat words", account="nobody", launch=launch(downloads=(Download(f"{files}/words", "words"),)))

    output, end = agent.result()
    assert b"Permission denied" in output
    assert b"some words" not in output
    assert end.reason == "REASON_CONTAINER_LAUNCH_FAILED"
