"""The agents in order and in zones, as the calendar stands. It is made afresh when agents or the calendar change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import compress
from operator import or_
from typing import Any, NamedTuple, TypeVar

from allocation.attributes import Attribute
from allocation.books.agents import FREE_GPUS_SHIFT, SLACK_SHIFT, Agent, Zone
from allocation.books.log import Log
from allocation.books.reservations import Reservation
from allocation.books.roles import RoleTree
from allocation.books.windows import Windows
from allocation.books.work import Shape
from allocation.constraints import Constraint
from allocation.specs import NEVER, Configuration, ReservationSpec, WindowSpec
from allocation.vectors import FIELD, GPUS_SHIFT, Layout, Vector, fields, fits, greatest, mask_of, times_within

T = TypeVar("T")

AgentSet = int
"""A bit for each agent, by its `order`."""

MOST_CONSTRAINTS_KEPT = 10_000
_ONE = ord("1")


class Hosts(NamedTuple):
    """The active agents that meet a shape's constraints and could fit it if they were empty."""

    mask: AgentSet
    flags: bytes  # by order


class Fleet:
    def __init__(
        self, agents: Mapping[str, Agent], roles: RoleTree, layout: Layout, configuration: Configuration, now: float
    ) -> None:
        self.agents = [agents[name] for name in sorted(agents)]
        self.everyone: AgentSet = (1 << len(agents)) - 1
        self.scarce = layout.mask(configuration.policy.scarce)
        self.journal = Log()  # of real changes, without those of trials
        self.made_at = now
        spans: list[WindowSpec | ReservationSpec] = [*configuration.windows, *configuration.reservations]
        self.valid_until = min((at for span in spans for at in (span.start, span.end) if at > now), default=NEVER)
        alike: defaultdict[Vector, list[Agent]] = defaultdict(list)
        for order, agent in enumerate(self.agents):
            agent.order = order
            alike[agent.capacity].append(agent)
        self.by_capacity = {capacity: _set_with(members) for capacity, members in alike.items()}
        self.inactive: AgentSet = sum(1 << agent.order for agent in self.agents if not agent.spec.active)
        self.revocable: Vector = sum(agent.revocable for agent in self.agents if agent.revocable)
        self.reserve(roles, layout, configuration, now)
        self.with_reservations = [agent for agent in self.agents if agent.reservations]
        self.windows = Windows(self.agents, configuration.windows, now)
        self.unused_log = Log()
        self.zones = self._zones(now)
        self.available = sum(agent.capacity for agent in self.agents if agent.window > now)
        self._matching: dict[Constraint, AgentSet] = {}
        self._values: dict[str, dict[Attribute, list[Agent]]] = {}
        self._hosts: dict[Shape, Hosts] = {}
        self._notes: dict[Shape | None, dict[object, Any]] = {}

    def reserve(self, roles: RoleTree, layout: Layout, configuration: Configuration, now: float) -> None:
        """Works out what agents and roles have reserved, and what is promised to each role."""
        by_agent: dict[str, list[Reservation]] = {}
        for spec in configuration.reservations:
            if spec.end > now:
                amounts = layout.pack(spec.amounts)
                reservation = Reservation(roles.get(spec.role), amounts, spec.start, spec.end, spec.mark, spec.ports)
                by_agent.setdefault(spec.agent, []).append(reservation)
        for role in (roles.root, *roles):
            role.idle = role.untaken = role.most_promised = 0
            role.reserved_on, role.promised = [], None
        for agent in self.agents:
            if agent.reservations or agent.name in by_agent:
                agent.reserve(by_agent.get(agent.name, []), now)
                for role in agent.reserved:
                    role.reserved_on.append(agent)
        for role in reversed(list(roles)):
            reserved = sum(agent.reserved[role] for agent in role.reserved_on)
            (role.parent or roles.root).most_promised += greatest(role.guarantee, reserved + role.most_promised)

    def _zones(self, now: float) -> list[Zone]:
        """Agents in an open window are in none."""
        scarce = {capacity: mask_of(capacity) & self.scarce for capacity in self.by_capacity}
        scale = _scale(self.by_capacity)
        zones: dict[tuple[int, bool, bool, bool], Zone] = {}
        closed = Zone()
        for agent in self.agents:
            key = (scarce[agent.capacity], bool(agent.devices), bool(agent.reserved), agent.window == NEVER)
            zone = closed if agent.window <= now else zones.get(key) or zones.setdefault(key, Zone(*key[:3]))
            agent.zone, zone.unused_log = zone, self.unused_log
            zone.agents.append(agent)
        for zone in zones.values():
            zone.mask = _set_with(zone.agents)
            present = reduce(or_, {agent.capacity for agent in zone.agents})
            zone.scale = tuple((shift, weight) for shift, weight in scale if present >> shift & FIELD)
            for agent in zone.agents:
                agent.refresh()
        return list(zones.values())

    def noted(self, shape: Shape | None, topic: object, work_out: Callable[[], T]) -> T:
        """What has been worked out on this fleet, for a shape or for all."""
        notes = self._notes.get(shape) or self._notes.setdefault(shape, {})
        if topic not in notes:
            notes[topic] = work_out()
        note: T = notes[topic]
        return note

    def forget(self, shape: Shape) -> None:
        self._notes.pop(shape, None)
        self._hosts.pop(shape, None)

    def flags(self, mask: AgentSet) -> bytes:
        """A byte for each agent, which is quicker to look up than a bit."""
        return f"{mask:0{len(self.agents)}b}"[::-1].encode().translate(bytes.maketrans(b"01", b"\0\1"))

    def agents_in(self, mask: AgentSet) -> list[Agent]:
        return list(compress(self.agents, self.flags(mask)))

    def set_of(self, test: Callable[[Agent], object]) -> AgentSet:
        return int("0" + "".join("1" if test(agent) else "0" for agent in reversed(self.agents)), 2)

    def matching(self, constraints: Iterable[Constraint]) -> AgentSet:
        if len(self._matching) > MOST_CONSTRAINTS_KEPT:
            self._matching.clear()
        mask = self.everyone
        for constraint in constraints:
            if constraint not in self._matching:
                self._matching[constraint] = self._meeting(constraint)
            mask &= self._matching[constraint]
        return mask

    def _meeting(self, constraint: Constraint) -> AgentSet:
        return self.set_of(lambda agent: constraint.holds(agent.attributes))

    def large_enough(self, shape: Shape) -> AgentSet:
        return sum(mask for capacity, mask in self.by_capacity.items() if fits(capacity, shape.need))

    def slots_when_empty(self, shape: Shape) -> int:
        """No more such tasks could run at once."""
        hosts = self.hosts(shape).mask
        kinds = self.by_capacity.items()
        return sum(times_within(capacity, shape.need) * (mask & hosts).bit_count() for capacity, mask in kinds)

    def hosts(self, shape: Shape) -> Hosts:
        if shape not in self._hosts:
            mask = self.matching(shape.constraints) & self.large_enough(shape) & ~self.inactive
            self._hosts[shape] = Hosts(mask, self.flags(mask))
        return self._hosts[shape]

    def by_value(self, key: str) -> dict[Attribute, list[Agent]]:
        """The agents that have an attribute, by its value."""
        if key not in self._values:
            values = self._values[key] = {}
            for agent in self.agents:
                if key in agent.attributes:
                    values.setdefault(agent.attributes[key], []).append(agent)
        return self._values[key]


def _set_with(agents: list[Agent]) -> AgentSet:
    """They must be in order. Setting bits one by one would copy the whole set for each."""
    first = agents[0].order
    digits = bytearray(b"0") * (agents[-1].order - first + 1)
    for agent in agents:
        digits[agent.order - first] = _ONE
    return int(digits[::-1], 2) << first


def _scale(capacities: Iterable[Vector]) -> tuple[tuple[int, int], ...]:
    """Best fit counts each resource as a fraction of the most that any agent has."""
    largest: dict[int, int] = {}
    for capacity in capacities:
        for shift, amount in fields(capacity):
            largest[shift] = max(amount, largest.get(shift, 0))
    return tuple(
        (shift, 1 << FREE_GPUS_SHIFT if shift == GPUS_SHIFT else (1 << 56) // amount << SLACK_SHIFT)
        for shift, amount in largest.items()
    )
