"""Free GPUs that no task can use, and the tasks that wait for GPUs. The books must have been prepared."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from allocation.amounts import CPUS, GPUS, UNIT
from allocation.books import Books
from allocation.books.agents import Agent
from allocation.books.work import Group, Shape
from allocation.specs import GroupSpec
from allocation.vectors import GPUS_MASK, fits

PLAIN_REQUEST = GroupSpec({CPUS: UNIT, GPUS: UNIT})


class Stranding(NamedTuple):
    devices: dict[int, int]  # the thousandths that are stranded, by device
    lacks: str | None  # the resource that the agent has run out of; none if the pieces are too small for every task


class Demand(NamedTuple):
    models: frozenset[str | None]  # those that the tasks could run on
    tasks: int
    gpus: int
    jobs: int
    oldest_job: int
    fitting: int  # of what is free on agents in service, the part that one of the tasks would fit into


def strandings(books: Books) -> dict[str, Stranding]:
    """By agent. Room is stranded if it fits none of the GPU tasks, running or waiting, that the agent could host.

    An agent that could host none of them is judged by `PLAIN_REQUEST`.
    """
    plain, found = Shape(PLAIN_REQUEST, books.layout), {}
    for agent, asked in _with_free_gpus(books, books.shapes.values()):
        if not asked and fits(agent.capacity, plain.need):
            asked = [plain]
        if asked and (stranding := _stranding(books, agent, asked)):
            found[agent.name] = stranding
    return found


def _with_free_gpus(books: Books, shapes: Iterable[Shape]) -> Iterator[tuple[Agent, list[Shape]]]:
    """Each agent with those of the requests for GPUs that it could host, the smallest first."""
    fleet = books.fleet
    hosts = [(shape, fleet.hosts(shape).flags) for shape in sorted(shapes, key=attrgetter("gpus")) if shape.gpus]
    for agent in fleet.noted(None, "agents with GPUs", lambda: [each for each in fleet.agents if each.devices]):
        if max(agent.devices) > 0:
            yield agent, [shape for shape, flags in hosts if flags[agent.order]]


def _fitting(books: Books, shapes: Iterable[Shape]) -> int:
    fitting = 0
    for agent, asked in _with_free_gpus(books, shapes):
        if asked and agent.spec.active and agent.window > books.fleet.made_at:
            stranding = _stranding(books, agent, asked)
            unfit = stranding.devices if stranding else {}
            fitting += sum(free for number, free in enumerate(agent.devices) if free > 0 and number not in unfit)
    return fitting


def _stranding(books: Books, agent: Agent, asked: Sequence[Shape]) -> Stranding | None:
    """If the smallest request that the rest of the agent has room for does not fit on a device, no other does."""
    room, idle = agent.free + agent.offered, agent.devices.count(UNIT)
    smallest = next((shape for shape in asked if fits(room, shape.need & ~GPUS_MASK)), None)

    def takes(shape: Shape | None, free: int) -> bool:
        return shape is not None and shape.gpus <= (idle * UNIT if free == UNIT else free)

    devices = {number: free for number, free in enumerate(agent.devices) if free > 0 and not takes(smallest, free)}
    if not devices:
        return None
    if not takes(asked[0], max(devices.values())):
        return Stranding(devices, None)
    left = books.layout.unpack(room)
    lacking = (name for name, amount in asked[0].amounts.items() if name != GPUS and amount > left.get(name, 0))
    return Stranding(devices, next(lacking, None))


def demands(books: Books) -> list[Demand]:
    """What waits for GPUs, by the models that would do."""
    fleet = books.fleet
    of_model: defaultdict[str | None, int] = defaultdict(int)
    for agent in fleet.agents:
        if agent.devices:
            of_model[None if agent.model is None else str(agent.model)] |= 1 << agent.order
    by_shape: defaultdict[Shape, list[Group]] = defaultdict(list)
    for job in books.queue.waiting_jobs:
        for group in job.groups:
            if group.shape.gpus and group.waiting:
                by_shape[group.shape].append(group)
    waiting: defaultdict[frozenset[str | None], list[Group]] = defaultdict(list)
    for shape, groups in by_shape.items():
        waiting[frozenset(model for model, mask in of_model.items() if mask & fleet.hosts(shape).mask)] += groups
    found = [
        Demand(
            models,
            sum(len(group.waiting) for group in groups),
            sum(len(group.waiting) * group.shape.gpus for group in groups),
            len({group.job for group in groups}),
            min((group.job.spec.submitted_at, group.job.id) for group in groups)[1],
            _fitting(books, {group.shape for group in groups}),
        )
        for models, groups in waiting.items()
    ]
    return sorted(found, key=lambda demand: (-demand.gpus, demand.oldest_job))
