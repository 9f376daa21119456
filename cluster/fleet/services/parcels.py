"""Reserving as Mesos does: amounts are added to, and taken from, what an agent holds under a role and a mark."""

from collections import Counter

from allocation.amounts import GPUS, PORTS, UNIT, describe
from allocation.booking import Booking
from allocation.errors import BadInput, quoted
from allocation.names import is_within
from allocation.parcels import Origin, Parcel
from allocation.ranges import Ranges, common, joined, size, without
from allocation.resources import Resources
from cluster.cycles.changes import configuration_change
from cluster.cycles.reader import configuring
from cluster.fleet.models import Agent, Reservation, ReservedSlots
from cluster.fleet.services.admission import admit_booking
from cluster.fleet.services.footing import Conflict, rearranging, slots_in_force
from cluster.fleet.services.reservations import audited, reachable_agent
from cluster.lookups import afresh
from cluster.tenancy import audit
from cluster.tenancy.models import Level, Role, User
from cluster.tenancy.permissions import may_operate, require, require_run_in
from cluster.tenancy.services import create_role, find_roles


def reserve_parcel(agent: Agent, parcel: Parcel, *, by: User, offered_in: str | None = None) -> None:
    """`parcel` is as it will be. A framework gives its offer's role, having checked that the offer covers it."""
    _check(parcel, "make", by, offered_in)
    if foreign := [origin.role for origin in parcel.parts if offered_in not in (None, origin.role)]:
        raise BadInput(f"an offer to the role {quoted(offered_in)} cannot be reserved for {quoted(foreign[0])}")
    with configuring(), rearranging([agent.pk], rescind=offered_in is None):
        agent = reachable_agent(afresh(agent).name)
        for origin, part in parcel.parts.items():
            role = _role(origin.role, by)
            booking = Booking(role.name, part.countable(), agent=agent.name, ports=part.ranges.get(PORTS, ()))
            admit_booking(booking, offered_on=agent if offered_in else None)
            _add(agent, role, origin.mark, part, by, from_offer=offered_in is not None)


def unreserve_parcel(agent: Agent, parcel: Parcel, *, by: User, offered_in: str | None = None) -> None:
    """Any part of what is reserved. Below the level of an operator, only what frameworks have reserved."""
    _check(parcel, "delete", by, offered_in)
    if foreign := [origin.role for origin in parcel.parts if offered_in and not is_within(offered_in, origin.role)]:
        raise BadInput(f"an offer to the role {quoted(offered_in)} holds nothing of {quoted(foreign[0])}")
    if not may_operate(by):
        require_run_in(by, (origin.role for origin in parcel.parts))
    with configuration_change(), rearranging([agent.pk], rescind=offered_in is None):
        for origin, part in parcel.parts.items():
            _take(agent, origin, part, by)


def _check(parcel: Parcel, verb: str, by: User, offered_in: str | None) -> None:
    if offered_in is None:
        require(by, Level.OPERATOR, f"{verb} reservations")
    else:
        require_run_in(by, [offered_in])
    if not parcel:
        raise BadInput("names nothing", field="resources")
    for origin, part in parcel.parts.items():
        if not origin.mark:
            raise BadInput("must all be dynamically reserved, with a role and a 'reservation'", field="resources")
        if part.sets or part.ranges.keys() - {PORTS} or PORTS in part.scalars:
            raise BadInput("only scalars and ranges of ports can be reserved", field="resources")
        if part.scalars.get(GPUS, 0) % UNIT:
            raise BadInput("gpus must be a whole number", field="resources")


def _role(name: str, by: User) -> Role:
    """Mesos's roles need no making. Here it takes an admin."""
    if by.level == Level.ADMIN and not Role.objects.filter(name=name).exists():
        return create_role({"name": name}, by=by)
    return find_roles([name])[name]


def _ports(reservation: Reservation) -> Ranges:
    return joined(map(tuple, reservation.ports))


def _add(agent: Agent, role: Role, mark: str, part: Resources, by: User, *, from_offer: bool) -> None:
    ports = part.ranges.get(PORTS, ())
    alike = {"role": role, "agent": agent, "mark": mark, "from_offer": from_offer}
    rows = Reservation.objects.filter(**alike, count=1, start=None, end=None)
    # One that says only how many ports cannot take in named ones.
    reservation = next((row for row in rows if not ports or row.ports or PORTS not in row.amounts), None)
    if reservation is None:
        _create(Reservation(**alike, amounts=part.countable(), ports=[list(bounds) for bounds in ports]), agent, by)
        return
    before = audited(reservation)
    reservation.amounts = dict(Counter(reservation.amounts) + Counter(part.countable()))
    reservation.ports = [list(bounds) for bounds in joined(_ports(reservation) + ports)]
    reservation.save()
    audit.record_change(by, "reservation.update", reservation, before, audited(reservation))


def _create(reservation: Reservation, agent: Agent, by: User) -> None:
    reservation.save()
    ReservedSlots.objects.create(reservation=reservation, agent=agent)
    audit.record(by, "reservation.create", reservation, after=audited(reservation))


def _take(agent: Agent, origin: Origin, part: Resources, by: User) -> None:
    slots = slots_in_force().filter(agent=agent, reservation__role__name=origin.role, reservation__mark=origin.mark)
    wanted, ports = Counter(part.scalars), part.ranges.get(PORTS, ())
    whose = f"for {quoted(origin.role)} with that principal and those labels"
    rows = list(slots.select_related("reservation").order_by("-reservation__from_offer", "-reservation_id"))
    if strange := without(ports, joined(bounds for row in rows for bounds in _ports(row.reservation))):
        raise Conflict(f"port {strange[0][0]} of agent {agent} is not reserved {whose}")
    for row in rows:
        reservation = row.reservation
        has = Counter({name: amount * row.count for name, amount in reservation.amounts.items()})
        taken = has & wanted
        wanted -= taken
        taken += Counter({PORTS: size(common(_ports(reservation), ports)) * UNIT})
        if taken:
            if not reservation.from_offer:
                require(by, Level.OPERATOR, "give back a reservation that an operator made")
            _leave(row, dict(has - taken), without(_ports(reservation), ports), by)
    if wanted:
        raise Conflict(f"agent {agent} is short of {describe(wanted)} reserved {whose}")


def _leave(slots: ReservedSlots, amounts: dict[str, int], ports: Ranges, by: User) -> None:
    """What is left of a booking on this agent becomes a reservation of its own."""
    reservation = slots.reservation
    before = audited(reservation)
    rest = {"agent": slots.agent, "amounts": amounts, "ports": [list(bounds) for bounds in ports], "count": 1}
    if reservation.count > slots.count:
        reservation.count -= slots.count
        slots.delete()
        if amounts:
            kept = {name: getattr(reservation, name) for name in ("role", "mark", "start", "end")}
            _create(Reservation(**kept, **rest), slots.agent, by)
    elif amounts:
        for name, value in rest.items():
            setattr(reservation, name, value)
        reservation.slots.update(count=1)
    else:
        audit.record(by, "reservation.delete", reservation, before=before)
        reservation.delete()
        return
    reservation.save()
    audit.record_change(by, "reservation.update", reservation, before, audited(reservation))
