"""A Mesos framework with no program behind it. It answers real offers, through what the Mesos routes call."""

from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from allocation.amounts import plain_map
from allocation.parcels import Parcel
from allocation.resources import parse_resources
from cluster.cycles.changes import change
from cluster.fleet.ids import agent_id
from cluster.frameworks import offers
from cluster.frameworks.accepting import accept
from cluster.frameworks.ids import offer_id
from cluster.frameworks.infos import FrameworkInfo
from cluster.frameworks.models import LIVE, Framework, Offer, TaskState
from cluster.frameworks.statuses import Source, Status, record_statuses
from cluster.frameworks.subscriptions import Subscriber, subscribe
from cluster.frameworks.task_infos import Operation
from cluster.mesos_json.loose import Json, wrapped
from cluster.mesos_json.roles import role_out
from cluster.tenancy.models import User

THINKS_FOR = timedelta(seconds=3)  # so that a visitor sees its offers
REFUSES_FOR = 60.0


class Trade(NamedTuple):
    """What a framework keeps running."""

    name: str
    role: str
    tasks: int
    resources: str = "cpus:4;mem:8GiB"
    command: str = "sleep 150"


class SimulatedFramework:
    def __init__(self, trade: Trade, owner: User) -> None:
        self._trade, self._numbers, self._need = trade, count(1), parse_resources(trade.resources).scalars
        info = {"user": "", "name": trade.name, "role": role_out(trade.role), "failover_timeout": 86_400}
        self.id = subscribe(FrameworkInfo.parse(info), (), Subscriber(owner))[0].pk
        self._next_turn: datetime | None = None

    def take_turn(self, now: datetime) -> None:
        """It stays away once a visitor has torn it down."""
        if self._next_turn and now < self._next_turn:
            return
        self._next_turn = now + THINKS_FOR
        own = Framework.objects.filter(pk=self.id, connected=True)
        if own.update(seen_at=now) and (own.filter(offers__isnull=False) or own.filter(updates__isnull=False)):
            with change() as revision:
                for framework in own:
                    self._answer(framework, revision, now)

    def _answer(self, framework: Framework, revision: int, now: datetime) -> None:
        lacking = self._trade.tasks - framework.tasks.filter(state__in=LIVE).count()
        for offer in list(framework.offers.all()):
            room = Parcel.from_json(offer.parcel).flat().scalars
            tasks = min(lacking, *(room.get(name, 0) // amount for name, amount in self._need.items()))
            if tasks > 0:
                launch = {"type": "LAUNCH", "launch": {"task_infos": [self._task(offer) for _ in range(tasks)]}}
                accept(framework, [offer_id(offer.number)], [Operation.parse(launch)], REFUSES_FOR, revision, now)
                lacking -= tasks
            else:
                offers.decline(framework, [offer.number], REFUSES_FOR, revision, now)
        begun = framework.tasks.filter(state=TaskState.STAGING, job__state="running").values_list("pk", flat=True)
        record_statuses([Status(job, TaskState.RUNNING, Source.EXECUTOR) for job in begun], revision, now)
        for heard in (framework.updates, framework.notices, framework.rescissions):
            heard.all().delete()

    def _task(self, offer: Offer) -> Json:
        name, amounts = f"{self._trade.name}-{next(self._numbers)}", plain_map(self._need)
        return {
            "name": name,
            "task_id": wrapped(name),
            "agent_id": wrapped(agent_id(offer.agent_id)),
            "command": {"value": self._trade.command},
            "resources": [{"name": key, "type": "SCALAR", "scalar": {"value": amounts[key]}} for key in amounts],
        }
