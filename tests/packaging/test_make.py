"""The Makefile's own logic, with stand-ins for Python and pip so that nothing is downloaded."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.packaging.project import CHECKOUT
from tests.support.skips import require_program


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "a clone"
    shutil.copytree(CHECKOUT / "scripts", folder / "scripts")
    for name in ("Makefile", "pyproject.toml", "requirements.txt"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


@pytest.fixture
def prepared(clone):
    script(clone / ".venv/bin/python", 'case "$*" in *"pip install"*) echo "$*" >>installs;; esac')
    script(clone / ".venv/bin/evenhand", 'echo "evenhand $*"')
    return clone


def make(folder, *words):
    outside_make = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME")}
    return subprocess.run(
        [require_program("make"), *words], cwd=folder, env=outside_make, capture_output=True, text=True
    )


def installs(folder):
    lines = (folder / "installs").read_text().splitlines()
    return [next(word for word in reversed(line.split()) if not word.startswith("--")) for line in lines]


def test_an_old_python_is_named_and_nothing_is_made(clone):
    script(clone / "old", '[ "$1" = --version ] && echo "Python 3.9.18"')
    result = make(clone, "run", "PYTHON=./old")
    assert result.returncode != 0
    assert "needs Python 3.11 or newer, and ./old is Python 3.9.18" in result.stderr
    assert not (clone / ".venv").exists()


def test_run_installs_only_what_running_needs_and_only_once(prepared):
    make(prepared, "run")
    assert make(prepared, "run", "ARGS=--port 8000").stdout == "evenhand up --port 8000\n"
    assert make(prepared, "demo").stdout == "evenhand up --demo\n"
    assert installs(prepared) == ["."]


def test_the_tools_are_added_when_asked_for_and_cover_running(prepared):
    for target in ("install", "run", "install"):
        assert make(prepared, target).returncode == 0
    assert installs(prepared) == [".[postgres,dev]", "pymesos==0.3.15"]


def test_new_pins_are_installed(prepared):
    make(prepared, "run")
    (prepared / "requirements.txt").write_text("django==5.2\n")
    make(prepared, "run")
    assert installs(prepared) == [".", "."]


def test_a_failed_install_is_tried_again(prepared):
    script(prepared / ".venv/bin/python", 'case "$*" in *"pip install"*) echo "$*" >>installs; exit 1;; esac')
    assert [make(prepared, "run").returncode for _ in range(2)] == [2, 2]
    assert installs(prepared) == [".", "."]


def test_a_program_that_is_not_installed_is_named_with_the_cause(prepared):
    script(prepared / ".venv/bin/python", 'case "$*" in *support.programs) echo chromium;; esac')
    result = make(prepared, "test", "PROGRAMS=keep")
    assert result.returncode == 0
    assert "The tests that need chromium will be skipped: it is not installed, and PROGRAMS is keep" in result.stderr


@pytest.mark.parametrize(
    ("flags", "status", "summary"), [([], 0, "3 skipped"), (["--no-skips"], 1, "2 failed, 1 skipped")]
)
def test_ci_fails_a_skipped_test_unless_it_lacks_only_reference_data(tmp_path, flags, status, summary):
    (tmp_path / "test_needs.py").write_text(
        "import pytest\n"
        "from tests.support.skips import require_program, require_shared\n"
        "def test_server(): require_program('no-such-server')\n"
        "def test_other(): pytest.skip('for any other cause')\n"
        "def test_data(): require_shared('no-such-file')\n"
    )
    environment = {"PYTHONPATH": str(CHECKOUT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.skips", "-ra", *flags]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == status
    assert summary in result.stdout
    assert "no-such-server is not installed" in result.stdout
