"""One box that finds a job, an agent or a role."""

from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from allocation.names import LONGEST_NAME
from cluster.console.access import SignedInRequest, page
from cluster.fleet.models import Agent
from cluster.tenancy.models import Role
from cluster.workloads.models import Job

MOST_OF_A_KIND = 8
LONGEST_ID = 18  # digits


class Match(NamedTuple):
    name: str
    note: str
    url: str


@page
def find(request: SignedInRequest) -> HttpResponse:
    """A single match is opened at once."""
    text = request.GET.get("q", "").strip()
    found = _matches(text) if text and text.isprintable() and len(text) <= LONGEST_NAME else {}
    matches = [match for some in found.values() for match in some]
    if len(matches) == 1:
        return redirect(matches[0].url)
    kinds = [(kind, reverse(f"console:{kind}"), some) for kind, some in found.items() if some]
    return render(request, "console/find.html", {"text": text, "kinds": kinds, "most": MOST_OF_A_KIND})


def _matches(text: str) -> dict[str, list[Match]]:
    number = text.removeprefix("#")
    jobs = Job.objects.only("name", "role_name", "state")
    numbered = jobs.filter(pk=number) if number.isascii() and number.isdigit() and len(number) <= LONGEST_ID else []
    return {
        "jobs": [
            Match(job.name, f"#{job.pk}, {job.state} in {job.role_name}", reverse("console:job", args=[job.pk]))
            for job in list(dict.fromkeys([*numbered, *_named(jobs, text)]))[:MOST_OF_A_KIND]
        ],
        "agents": [_match("agent", agent.name) for agent in _named(Agent.objects.only("name"), text)],
        "roles": [_match("role", role.name) for role in _named(Role.objects.all(), text)],
    }


def _named(rows: QuerySet[Any], text: str) -> QuerySet[Any]:
    return rows.filter(name__icontains=text)[:MOST_OF_A_KIND]


def _match(kind: str, name: str) -> Match:
    return Match(name, "", reverse(f"console:{kind}", args=[name]))
