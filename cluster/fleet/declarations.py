"""Static reservations, which an agent declares with its resources and which follow what it declares."""

from collections.abc import Mapping

from allocation.amounts import PORTS
from allocation.resources import Resources
from cluster.cycles.changes import configuration_change
from cluster.fleet.models import Agent, Reservation, ReservedSlots
from cluster.fleet.services.reservations import audited
from cluster.frameworks import offers
from cluster.tenancy import audit
from cluster.tenancy.services import ensure_roles


def follow_declaration(agent: Agent, reserved: Mapping[str, Resources]) -> None:
    """Never refused for want of room or for a limit: an agent that could not join would leave its tasks unseen."""
    rows = Reservation.objects.filter(agent=agent, declared=True).select_related("role", "agent")
    standing = {reservation.role.name: reservation for reservation in rows}
    wanted = {role: _columns(part) for role, part in reserved.items()}
    if wanted == {role: (reservation.amounts, reservation.ports) for role, reservation in standing.items()}:
        return
    with configuration_change():
        offers.rescind(agent.offers.all())
        for name in standing.keys() - wanted.keys():
            audit.record(audit.SYSTEM, "reservation.delete", standing[name], before=audited(standing[name]))
            standing[name].delete()
        roles = ensure_roles(wanted, by=audit.SYSTEM)
        for name, columns in wanted.items():
            reservation = standing.get(name) or Reservation(role=roles[name], agent=agent, mark="", declared=True)
            before = audited(reservation) if reservation.pk else None
            reservation.amounts, reservation.ports = columns
            reservation.save()
            if before:
                audit.record_change(audit.SYSTEM, "reservation.update", reservation, before, audited(reservation))
            else:
                ReservedSlots.objects.create(reservation=reservation, agent=agent)
                audit.record(audit.SYSTEM, "reservation.create", reservation, after=audited(reservation))


def _columns(part: Resources) -> tuple[dict[str, int], list[list[int]]]:
    return part.countable(), [list(bounds) for bounds in part.ranges.get(PORTS, ())]
