import pytest

from allocation.errors import BadInput
from cluster.agent.protocol import Download
from cluster.frameworks.executors.programs import CommandInfo, ExecutorInfo, Uri


@pytest.mark.parametrize(
    ("uri", "download"),
    [
        ({"value": "/data/a b.tar"}, Download("/data/a b.tar", "a b.tar", extract=True)),
        ({"value": "file://localhost/data/a#1", "extract": "false"}, Download("/data/a#1", "a#1")),
        ({"value": " FILE:///a ", "executable": True}, Download("/a", "a", extract=True, executable=True)),
        ({"value": "https://head/a b.zip?sig=/x"}, Download("https://head/a%20b.zip?sig=/x", "a b.zip", extract=True)),
        ({"value": "http://head/..%2F..%2Fa%00"}, Download("http://head/..%2F..%2Fa%00", "a", extract=True)),
        ({"value": "http://head/", "output_file": "./in//a"}, Download("http://head/", "in/a", extract=True)),
    ],
)
def test_uris_as_frameworks_write_them(uri, download):
    assert Uri.parse(uri).download() == download


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"value": ""}, "value: cannot be empty"),
        ({"uris": {"value": "hdfs://me:hush@head/a"}}, r"uris\[0\].value: must be an absolute path, or a URL"),
        ({"uris": {"value": "relative/a"}}, "must be an absolute path"),
        ({"uris": {"value": "http://head/a\noutput = b"}}, "control character"),
        ({"uris": {"value": "http://me:hush@head/"}}, "give an output_file"),
        ({"uris": {"value": "/a", "output_file": "../a"}}, "stays inside"),
        ({"uris": {"value": "/a", "output_file": "/a"}}, "stays inside"),
        ({"environment": {"variables": {"name": "a=b", "value": ""}}}, "cannot be the name of a variable"),
        ({"environment": {"variables": {"name": "a"}}}, "value: is required"),
        ({"environment": {"variables": {"name": "a", "secret": {"reference": {"name": "x"}}}}}, "no store of secrets"),
        ({"environment": {"variables": {"name": "a", "secret": {"value": {"data": "AA=="}}}}}, "NUL"),
    ],
)
def test_a_command_that_cannot_run_names_its_cause_and_no_password(fields, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        CommandInfo.parse({"value": "true"} | fields)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("fields", [{}, {"type": "DEFAULT", "command": {"value": "true"}}])
def test_only_a_custom_executor_has_a_command(fields):
    with pytest.raises(BadInput, match="command: must be given, unless"):
        ExecutorInfo.parse({"executor_id": {"value": "e"}} | fields)
