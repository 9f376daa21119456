"""What each call does, once it is known whose it is."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from allocation.names import DEFAULT_ROLE
from cluster.fleet.ids import agent_pk
from cluster.frameworks import departures, offers, operations, tracking
from cluster.frameworks.accepting import accept
from cluster.frameworks.executors.calls import send_message, shut_down
from cluster.frameworks.ids import offer_numbers
from cluster.frameworks.models import Framework, InverseOffer
from cluster.frameworks.subscriptions import update_framework
from cluster.mesos.scheduler import messages
from cluster.mesos.scheduler.messages import CallType
from cluster.mesos_json.roles import ANY_ROLE


def _accept(framework: Framework, call: messages.Accept, revision: int, now: datetime) -> None:
    accept(framework, call.offer_ids, call.operations, call.seconds, revision, now)


def _decline(framework: Framework, call: messages.Answer, revision: int, now: datetime) -> None:
    offers.decline(framework, offer_numbers(call.offer_ids), call.seconds, revision, now)


def _answer_inverse(
    answer: InverseOffer.Answer, framework: Framework, call: messages.Answer, revision: int, now: datetime
) -> None:
    offers.answer_inverse(framework, offer_numbers(call.inverse_offer_ids), answer, call.seconds, revision, now)


def _roles_meant(framework: Framework, call: messages.Roles) -> set[str]:
    """None, if it names one that it does not hold."""
    roles = {DEFAULT_ROLE if role == ANY_ROLE else role for role in call.roles} or set(framework.roles)
    return roles if roles.issubset(framework.roles) else set()


def _revive(framework: Framework, call: messages.Roles, revision: int, now: datetime) -> None:
    if roles := _roles_meant(framework, call):
        offers.revive(framework, roles, revision, now)


def _suppress(framework: Framework, call: messages.Roles, revision: int, now: datetime) -> None:
    if roles := _roles_meant(framework, call):
        offers.suppress(framework, roles, revision)


def _kill(framework: Framework, call: messages.Kill, revision: int, now: datetime) -> None:
    tracking.kill(framework, call.task_id, call.agent_id, call.kill_policy, revision, now)


def _shut_down(framework: Framework, call: messages.Shutdown, revision: int, now: datetime) -> None:
    if agent := agent_pk(call.agent_id):
        shut_down(framework, agent, call.executor_id, revision, now)


def _relay(framework: Framework, call: messages.Relay, revision: int, now: datetime) -> None:
    if agent := agent_pk(call.agent_id):
        send_message(framework, agent, call.executor_id, call.data, revision)


def _update(framework: Framework, call: messages.Description, revision: int, now: datetime) -> None:
    update_framework(framework, call.framework_info, call.suppressed_roles, revision)


def _tear_down(framework: Framework, call: None, revision: int, now: datetime) -> None:
    departures.remove(framework, framework.owner, "", revision, now)


def _acknowledge(framework: Framework, call: messages.Acknowledge, now: datetime) -> None:
    tracking.acknowledge(framework, call.task_id, call.uuid_text, now)


def _acknowledge_operation(framework: Framework, call: messages.AcknowledgeOperation, now: datetime) -> None:
    operations.acknowledge(framework, call.operation_id, call.uuid_text)


def _reconcile(framework: Framework, call: messages.Reconcile, now: datetime) -> None:
    tracking.reconcile(framework, {task.task_id: task.agent_id for task in call.tasks}, now)


def _reconcile_operations(framework: Framework, call: messages.ReconcileOperations, now: datetime) -> None:
    operations.reconcile(framework, {one.operation_id: one.agent_id for one in call.operations})


CHANGES: dict[CallType | None, Callable[[Framework, Any, int, datetime], None]] = {
    CallType.ACCEPT: _accept,
    CallType.DECLINE: _decline,
    CallType.ACCEPT_INVERSE_OFFERS: partial(_answer_inverse, InverseOffer.Answer.ACCEPT),
    CallType.DECLINE_INVERSE_OFFERS: partial(_answer_inverse, InverseOffer.Answer.DECLINE),
    CallType.REVIVE: _revive,
    CallType.SUPPRESS: _suppress,
    CallType.KILL: _kill,
    CallType.SHUTDOWN: _shut_down,
    CallType.MESSAGE: _relay,
    CallType.UPDATE_FRAMEWORK: _update,
    CallType.TEARDOWN: _tear_down,
}
"""Each runs inside `change()`."""

ERRANDS: dict[CallType | None, Callable[[Framework, Any, datetime], None]] = {
    CallType.ACKNOWLEDGE: _acknowledge,
    CallType.ACKNOWLEDGE_OPERATION_STATUS: _acknowledge_operation,
    CallType.RECONCILE: _reconcile,
    CallType.RECONCILE_OPERATIONS: _reconcile_operations,
    CallType.REQUEST: lambda *_: None,
}
"""These do not concern the books, so they cause no cycle."""
