"""How what should run on an agent differs from what it holds."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone
from msgspec.structs import replace

from allocation.specs import NEVER
from cluster.agent.protocol import MOST_ATTEMPTS_A_MESSAGE, AttemptId, Holding, Limits, Orders, Start, Stop, Work
from cluster.frameworks.executors.orders import launch_orders
from cluster.gateway.admission import identify
from cluster.workloads.backoff import resting_until
from cluster.workloads.models import State, Task, TaskGroup

NO_ORDERS = Orders()


class Outlook(NamedTuple):
    orders: Orders
    more_in: float  # seconds until a start that is held back falls due


class _Row(NamedTuple):
    id: int
    attempt: int
    stop_cause: str
    kill_at: datetime | None
    job__launch: int | None  # the job's id, if a framework launched it


def outlook_for(digest: str, holding: Collection[Holding]) -> Outlook:
    agent = identify(digest)
    now = timezone.now()
    held = {one.attempt: one.kill_at for one in holding}
    running = Task.objects.filter(agent=agent.id, state=State.RUNNING).order_by().values_list(*_Row._fields)
    rows = {AttemptId(row.id, row.attempt): row for row in map(_Row._make, running)}

    stops = []
    for attempt, row in rows.items():
        kill_at = row.kill_at.timestamp() if row.kill_at else 0.0
        if row.stop_cause and held.get(attempt) != kill_at:
            stops.append(Stop(attempt, kill_at, max(kill_at - now.timestamp(), 0)))
    wanted = {attempt: row.job__launch for attempt, row in rows.items() if not row.stop_cause}
    new = sorted(attempt for attempt, launch in wanted.items() if attempt not in held and not launch)
    resting = resting_until(new, now)
    due = [attempt for attempt in new if attempt.task not in resting][:MOST_ATTEMPTS_A_MESSAGE]
    launched = {job: attempt for attempt, job in wanted.items() if job}
    orders = launch_orders(agent.id, launched, holding) if launched else NO_ORDERS
    discard = tuple(attempt for attempt in held if attempt not in rows)
    orders = replace(orders, start=(*_work(due), *orders.start), stop=tuple(stops), discard=discard)
    return Outlook(orders, (min(resting.values()) - now).total_seconds() if resting else NEVER)


def _work(attempts: list[AttemptId]) -> Iterator[Work]:
    numbers = dict(attempts)
    starts = defaultdict(list)
    tasks = Task.objects.filter(id__in=numbers).values_list(
        "id", "attempt", "state", "job_id", "group", "index", "gpus", "ports"
    )
    for id, number, state, job, group, index, gpus, ports in tasks:
        if state == State.RUNNING and number == numbers[id]:  # still, at this second reading
            starts[job, group].append(Start(AttemptId(id, number), index, tuple(gpus), tuple(ports)))
    groups = TaskGroup.objects.filter(job__in={job for job, _ in starts}, position__in={group for _, group in starts})
    columns = ("job_id", "position", "count", "command", "env", "job__owner__unix_account", "shape__amounts")
    for job, group, count, command, env, account, amounts in groups.values_list(*columns):
        if (job, group) in starts:
            line_or_words = command if isinstance(command, str) else tuple(command)
            yield Work(
                job, group, count, line_or_words, env, account, tuple(starts[job, group]), limits=Limits.of(amounts)
            )
