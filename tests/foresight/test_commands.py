"""What the command says of waiting jobs, against a real server."""

import json


def test_a_warning_then_why_then_a_priority(site):
    server = site.up("--no-agent")
    server.add_agent("home", "cpus:4")
    submitted = server.cli("run", "--detach", "--cpus", "6", "--", "true")
    job = submitted.stdout.strip()
    assert f"Warning: job {job} cannot start on the cluster as it is. A task asks for 6 CPUs" in submitted.stderr
    assert "Warning: job" in server.cli("submit", "-", input="{command: 'true', resources: 'gpus:1'}").stderr

    told = server.cli("why", job).stdout
    assert "- Submit it again with 4 CPUs a task in place of 6 CPUs, and it starts now.\n" in told
    assert "It takes the job's owner, and evicts nothing." in told
    record = json.loads(server.cli("why", job, "--json").stdout)
    assert record["remedies"][0]["steps"][0]["resubmit"] == {"groups": [{"resources": {"cpus": 4}}]}
    assert (record["estimate"]["never"], record["tasks"]["waiting"]) == (True, 1)

    assert server.cli("priority", job, "-5").stdout == f"Job {job} has priority -5; it had 0.\n"
