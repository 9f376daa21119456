"""The answers that put agents, frameworks and tasks together."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict
from operator import attrgetter

from django.db.models import F

from cluster.cycles.services import current_policy
from cluster.fleet.ids import agent_id, master_id
from cluster.fleet.models import Agent
from cluster.frameworks.models import FrameworkTask
from cluster.mesos.master import STARTED_AT, VERSION_INFO, Address
from cluster.mesos.operator import tasks
from cluster.mesos.operator.agents import agent_views, with_id
from cluster.mesos.operator.frameworks import brief, executors_v1, frameworks_in, frameworks_v0, frameworks_v1, grouped
from cluster.mesos.operator.survey import Survey, attempts_shown, launches_shown
from cluster.mesos_json.loose import Json, pruned

CAPABILITIES = ["AGENT_DRAINING", "QUOTA_V2"]
_COUNTED = ("STAGING", "STARTING", "RUNNING", "KILLING", "FINISHED", "KILLED", "FAILED", "LOST", "ERROR", "UNREACHABLE")


def state_v0(survey: Survey, address: Address) -> Json:
    agents = agent_views()
    active = sum(agent.active for agent in agents)
    master = {"id": master_id(), "pid": address.pid, "hostname": address.hostname}
    return {
        **VERSION_INFO,
        **master,
        "start_time": STARTED_AT,
        "elected_time": STARTED_AT,
        "leader": address.pid,
        "leader_info": master | {"port": address.port},
        "flags": {},
        "capabilities": CAPABILITIES,
        "activated_slaves": active,
        "deactivated_slaves": len(agents) - active,
        "unreachable_slaves": Agent.objects.filter(reachable=False).count(),
        "slaves": [agent.v0(survey) for agent in agents],
        "recovered_slaves": [],
        **frameworks_v0(survey),
        "orphan_tasks": [],
    }


def summary(survey: Survey, address: Address) -> Json:
    counts: defaultdict[int | str, Counter[str]] = defaultdict(Counter)
    frameworks_on: defaultdict[int, dict[str, None]] = defaultdict(dict)
    agents_of: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for (agent, framework, state), count in Counter(
        map(attrgetter("agent", "framework", "state"), survey.tasks)
    ).items():
        counts[agent][state] += count
        counts[framework][state] += count
        frameworks_on[agent][framework] = agents_of[framework][agent_id(agent)] = None
    states = [f"TASK_{state}" for state in _COUNTED]
    return {
        "hostname": address.hostname,
        "slaves": [
            agent.v0(survey)
            | {"framework_ids": list(frameworks_on[agent.pk])}
            | {state: counts[agent.pk][state] for state in states}
            for agent in agent_views()
        ],
        "frameworks": [
            brief(framework, survey)
            | {"slave_ids": list(agents_of[framework.mesos_id])}
            | {state: counts[framework.mesos_id][state] for state in states}
            for framework in frameworks_in(survey)
            if not framework.removed_at
        ],
    }


def slaves(survey: Survey, only: str | None) -> Json:
    agents = agent_views(None if only is None else with_id(only))
    return {"slaves": [agent.v0_in_full(survey) for agent in agents], "recovered_slaves": []}


def tasks_v0(survey: Survey, page: slice, *, ascending: bool, framework: str | None, task: str | None) -> Json:
    launched, running, ended = launches_shown(), tasks.job_tasks(), attempts_shown()
    if framework is not None:
        launched = launched.filter(framework__mesos_id=framework)
    if task is not None:
        id, attempt = tasks.attempt_in(task) or (0, 0)
        launched = launched.filter(mesos_id=task)
        running, ended = running.filter(pk=id, attempt=attempt), ended.filter(task=id, number=attempt)
    # No more of each kind are read than could be on the page.
    began = F("statuses__0__timestamp")
    first = launched.order_by(began.asc(nulls_first=True) if ascending else began.desc(nulls_last=True), "pk")
    on_page = launched if page.stop is None else FrameworkTask.objects.filter(pk__in=first.values("pk")[: page.stop])
    found = list(tasks.launched(on_page, survey.may_see))
    if framework in (None, tasks.jobs_framework_id()):
        order = ("started_at", "pk") if ascending else ("-started_at", "-pk")
        found += tasks.running(running.order_by(*order)[: page.stop])
        found += tasks.ended(ended.order_by(*order)[: page.stop])
    found.sort(key=attrgetter("began"), reverse=not ascending)
    return {"tasks": [view.v0() for view in found[page]]}


def agents_v1(survey: Survey) -> Json:
    return pruned({"agents": [agent.v1(survey) for agent in agent_views()]})


def tasks_v1(survey: Survey) -> Json:
    sections = grouped(survey.tasks, lambda task: task.section)
    return {section: [task.v1() for task in its] for section, its in sections.items()}


def state_v1(survey: Survey) -> Json:
    return {
        "get_tasks": tasks_v1(survey),
        "get_executors": executors_v1(survey),
        "get_frameworks": frameworks_v1(survey),
        "get_agents": agents_v1(survey),
    }


def flags() -> dict[str, str]:
    """The policy, which is the nearest thing here."""
    settings = asdict(current_policy())
    return {
        name: ",".join(value) if isinstance(value, tuple) else json.dumps(value) for name, value in settings.items()
    }
