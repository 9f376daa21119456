"""A scheduler that calls the server in this process. The test plays the cycle and the agent."""

import itertools
import json

from django.db import Error as DatabaseError
from django.utils import timezone

from allocation.errors import BadInput
from allocation.parcels import Parcel
from cluster.cycles.changes import change
from cluster.frameworks.models import Framework, FrameworkTask, Offer
from cluster.frameworks.news import read_news
from cluster.frameworks.presence import streams_ended
from cluster.frameworks.statuses import Status, record_statuses
from cluster.mesos.failures import FAILURES, failure_of
from cluster.mesos.scheduler.reception import Envelope, Subscribed, receive
from cluster.mesos_json.resources import parse_parcel
from cluster.tenancy.services import create_token
from cluster.workloads.lifecycle import Ending, end_attempts
from cluster.workloads.models import Task
from tests.support.schedulers import Caller, resources, subscription

_numbers = itertools.count(1)


def bearer(user):
    return f"Bearer {create_token(user, by=user)}" if user else ""


def post(body, authorization="", stream_id=""):
    """Gives what came of it, or a status and a text."""
    try:
        return receive(Envelope(json.dumps(body).encode(), authorization, stream_id, "127.0.0.1", "master:5050")), ""
    except DatabaseError:
        raise
    except FAILURES as error:
        return failure_of(error)[:2]


class Inside(Caller):
    def __init__(self, login, /, *capabilities, **info):
        self.authorization = bearer(login)
        outcome, text = post(subscription(*capabilities, **info), self.authorization)
        if not isinstance(outcome, Subscribed):
            raise BadInput(text or outcome.error["error"]["message"])
        self.stream_id, self.place, self.greeting = outcome
        self.id = self.greeting["subscribed"]["framework_id"]["value"]

    @property
    def row(self):
        return Framework.objects.get(mesos_id=self.id)

    def post(self, body):
        return post(body, self.authorization, self.stream_id)

    def hang_up(self, *, by_server=False):
        streams_ended([self.place.digest], by_server=by_server)

    def read(self):
        """The events since the last reading."""
        events, more = [], True
        while more:
            news = read_news(self.place)
            events, self.place, more = events + json.loads(json.dumps(news.events)), news.place, news.has_more
        return events

    def statuses(self):
        return [event["update"]["status"] for event in self.read() if event["type"] == "UPDATE"]

    def verdicts(self):
        return [(status["task_id"]["value"], status["state"], status.get("reason")) for status in self.statuses()]

    def put_offer(self, agent, *extra, role=None, row=None, **amounts):
        parcel = parse_parcel([*resources(**amounts or {"cpus": 4, "mem": 1024}), *extra])
        with change() as revision:
            return Offer.objects.create(
                number=next(_numbers),
                revision=revision,
                framework=self.row,
                role_name=role or self.row.roles[0],
                agent=agent,
                parcel=parcel.to_json(),
                made_at=timezone.now(),
                **row or {},
            )

    def offer(self, agent, *extra, **options):
        self.put_offer(agent, *extra, **options)
        return next(event for event in self.read() if event["type"] == "OFFERS")["offers"]["offers"][-1]

    def refused(self):
        return [Parcel.from_json(row.parcel).flat().to_map() for row in self.row.filters.all()]


def task_row(id):
    return Task.objects.get(job=FrameworkTask.objects.filter(mesos_id=id).latest("pk").pk)


def report(id, state, **more):
    with change() as revision:
        record_statuses([Status(task_row(id).job_id, state, more=more)], revision, timezone.now())


def end(id, **how):
    with change() as revision:
        end_attempts([Ending(task_row(id).pk, 1, **how)], revision, timezone.now())
