import html
import json
import re

import pytest

from cluster.cli.yaml_reader import from_yaml
from cluster.console.job_forms import as_yaml
from cluster.workloads.models import Job
from tests.console.pages import markup, words

NEW, PASTED = "/ui/jobs/new/", "/ui/jobs/new/?as=yaml"
PLAIN = {"command": "true", "role": "default", "preemptible": "on", "restart": "never"}


def marked(response):
    return re.findall(r'name="(\w+)"[^>]*aria-invalid="true"', markup(response, 400))


def text_area(response):
    return html.unescape(re.search(r"<textarea[^>]*>\n(.*?)</textarea>", markup(response), re.DOTALL)[1])


def test_the_form_submits_only_what_was_filled_in(console, lab):
    lab.agent(resources="cpus:8;mem:32GiB;gpus:2", attributes="rack:r1")
    console.post(NEW, PLAIN)
    assert Job.objects.get().request == {"role": "default", "command": "true"}

    typed = {"name": "tune", "count": "2", "mem": "1 GiB", "gpus": "0.5", "time_limit": "2h", "gang": "on"}
    typed |= {"command": "cd x\r\nmake\r\n", "env": "A=b=c\r\n\r\nD=", "constraints": " rack == r1\r\n"}
    page = words(console.post(NEW, typed | {"role": "default", "restart": "on-failure"}, follow=True))
    job = Job.objects.get(name="tune")
    group = job.groups.get()
    assert f"Job {job.pk} is submitted." in page
    assert (job.gang, job.preemptible, job.time_limit, job.restart) == (True, False, 7200, "on-failure")
    assert (group.count, group.command, group.env) == (2, "cd x\nmake", {"A": "b=c", "D": ""})
    assert group.shape.amounts == {"cpus": 1000, "mem": 1_024_000, "gpus": 500}
    assert group.shape.constraints == ["rack == r1"]


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("cpus", "many"),
        ("mem", "16 bananas"),
        ("gpus", "1.5"),
        ("count", "0"),
        ("time_limit", "soon"),
        ("priority", "high"),
        ("constraints", "rack = 1"),
        ("env", "NOVALUE"),
        ("env", "1A=b"),
        ("command", "   "),
    ],
)
def test_a_refused_field_is_marked_and_all_that_was_typed_stays(console, field, typed):
    response = console.post(NEW, PLAIN | {"name": "<b>kept", field: typed})
    assert marked(response) == [field]
    assert typed in html.unescape(markup(response, 400))
    assert 'value="&lt;b&gt;kept"' in markup(response, 400)
    assert "data-live" not in markup(response, 400)
    assert not Job.objects.exists()


def test_a_member_is_offered_their_own_roles_and_keeps_a_refused_document(signed_in, member, viewer, lab):
    lab.role("eng/ml")
    client = signed_in(member)
    assert re.findall(r'<option value="([^"]+)"', markup(client.get(NEW)))[:3] == ["eng", "eng/ml", "never"]
    assert marked(client.post(NEW, PLAIN)) == ["role"]
    response = client.post(PASTED, {"document": "command: my long command"})
    assert "may not run jobs in the role 'default'" in words(response, 400)
    assert "my long command" in markup(response, 400)
    assert signed_in(viewer).get(NEW).status_code == 403


def test_pasted_yaml_is_one_job_or_a_list(console):
    console.post(PASTED, {"document": "Name: one\r\ncommand: |\r\n  a\r\n  b\r\n"})
    assert Job.objects.get().request == {"Name": "one", "command": "a\nb\n"}
    assert "2 jobs are submitted." in words(
        console.post(PASTED, {"document": "[{command: a}, {command: b}]"}, follow=True)
    )
    for document, cause in [
        ("a: b: c", "Line 1: is not valid YAML"),
        ("[{command: a}, {cont: 2}]", "[1].cont: unknown"),
    ]:
        response = console.post(PASTED, {"document": document})
        assert (marked(response), cause in words(response, 400)) == (["document"], True)
    assert Job.objects.count() == 3


def test_a_form_that_is_sent_twice_makes_one_job(console):
    for command in ("true", "true", "false"):
        assert console.post(NEW, PLAIN | {"once": "abc", "command": command}).status_code == 302
    assert Job.objects.count() == 2


def test_a_job_that_can_never_fit_is_warned_of(console, lab):
    lab.agent(resources="cpus:8")
    assert 'class="note warning"' not in markup(console.post(NEW, PLAIN | {"cpus": "8"}, follow=True))
    warned = console.post(NEW, PLAIN | {"cpus": "9"}, follow=True)
    assert 'class="note warning"' in markup(warned)
    assert "cannot run in full as things stand. A task asks for 9 CPUs" in words(warned)


@pytest.mark.parametrize("value", ["no", "010", "1e3", "1.0", "a: b", "null", "é\n\ttab ", "<<", "", 0.1, None])
def test_a_request_reads_back_the_same_from_its_yaml(value):
    for document in ({"command": value}, {"command": ["x", value], "env": {"<<": value}}):
        assert from_yaml(as_yaml(document).encode()) == document


def test_resubmitting_starts_from_the_request_and_leaves_the_original(console, lab):
    job = lab.job(env={"A": "010"}, count=2)
    url = f"/ui/jobs/{job.pk}/resubmit/"
    assert " checked" not in markup(console.get(url))
    console.post(url, {"document": text_area(console.get(url))})
    assert [(each.request, each.state) for each in Job.objects.all()] == [(job.request, "waiting")] * 2


@pytest.mark.parametrize(
    ("written", "change", "wanted"),
    [
        ({"Time-Limit": "9h"}, {"time_limit": "2h"}, {"time_limit": "2h"}),
        ({"same": "rack", "count": 4}, {"groups": [{"same": None, "count": 2}]}, {"count": 2}),
        (
            {"command": None, "groups": [{"command": "a"}, {"command": "b"}, {"command": "c"}]},
            {"gang": True, "groups": [{}, {"count": 0}, {"resources": {"cpus": 2}}]},
            {"command": None, "gang": True, "groups": [{"command": "a"}, {"command": "c", "resources": {"cpus": 2}}]},
        ),
    ],
)
def test_a_link_changes_the_request_and_offers_to_replace_the_job(console, lab, written, change, wanted):
    job = lab.job(**written)
    url = f"/ui/jobs/{job.pk}/resubmit/"
    form = console.get(url, {"change": json.dumps(change)})
    assert "Changed from the original" in words(form)
    assert " checked" in markup(form)
    console.post(url, {"document": text_area(form), "replace": "on"})
    new, old = Job.objects.all()
    assert new.request == {"name": "train", "command": "python train.py"} | wanted
    assert (new.state, old.state) == ("waiting", "cancelled")


@pytest.mark.parametrize(
    "change", ['{"command": "x"}', '{"groups": [{"ENV": {}}]}', '{"groups": [{}, {}]}', '{"nonsense": 1}', "[1]", "{"]
)
def test_a_link_cannot_change_what_is_run(console, lab, change):
    assert "Change: " in words(console.get(f"/ui/jobs/{lab.job().pk}/resubmit/", {"change": change}), 400).title()


def test_a_refused_resubmission_cancels_nothing_and_outsiders_see_no_request(console, lab, signed_in, outsider):
    job = lab.job()
    url = f"/ui/jobs/{job.pk}/resubmit/"
    assert marked(console.post(url, {"document": "count: 0", "replace": "on"})) == ["document"]
    assert Job.objects.get().state == "waiting"
    assert signed_in(outsider).get(url).status_code == 403
