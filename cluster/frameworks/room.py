"""What is left of the offers that an ACCEPT uses."""

from collections.abc import Sequence
from dataclasses import dataclass

from allocation import devices
from allocation.amounts import GPUS, UNIT, plain
from allocation.errors import BadInput
from allocation.parcels import Origin, Parcel
from cluster.frameworks.models import Offer
from cluster.mesos_json.resources import ranges_text


@dataclass(frozen=True, slots=True)
class Room:
    parcel: Parcel
    devices: tuple[int, ...]  # the thousandths of each of the agent's GPUs that are on offer

    @classmethod
    def of(cls, offers: Sequence[Offer]) -> "Room":
        numbers = {number for offer in offers for number in offer.gpus}
        parts = (part for offer in offers for part in Parcel.from_json(offer.parcel).parts.items())
        return cls(Parcel.of(parts), tuple(UNIT * (n in numbers) for n in range(max(numbers, default=-1) + 1)))

    def exchanging(self, old: Parcel, new: Parcel) -> "Room":
        self._require(old)
        return Room(self.parcel - old + new, self.devices)

    def without(self, asked: Parcel, *, lent: bool) -> tuple["Room", tuple[int, ...]]:
        """Returns the numbers of the GPUs taken too. In lent room the cycle chooses them."""
        gpus = asked.flat().scalars.get(GPUS, 0)
        if gpus > UNIT and gpus % UNIT:
            raise BadInput(f"gpus must be whole devices or a fraction below 1, not {plain(gpus)}")
        self._require(asked)
        left = list(self.devices)
        numbers = () if lent else devices.tightest(left, gpus)
        if numbers is None:
            raise BadInput(f"the {plain(gpus)} gpus that it uses do not fit on the devices that are left in the offer")
        devices.take(left, numbers, gpus)
        return Room(self.parcel - asked, tuple(left)), numbers

    def _require(self, asked: Parcel) -> None:
        if not self.parcel.covers(asked):
            raise BadInput(f"it uses {_described(asked)}, more than the {_described(self.parcel)} left in the offer")


def _described(parcel: Parcel) -> str:
    pieces = [
        f"{name}{_source(origin)}:{value}"
        for origin, part in parcel.parts.items()
        for name, value in (
            *((name, plain(amount)) for name, amount in part.scalars.items()),
            *((name, ranges_text(ranges[:5])) for name, ranges in part.ranges.items()),
            *((name, f"{len(items)} items") for name, items in part.sets.items()),
        )
    ]
    return "; ".join(sorted(pieces))[:500] or "nothing"


def _source(origin: Origin) -> str:
    if origin.role:
        return f"({origin.role}, dynamic)" if origin.mark else f"({origin.role})"
    return "(revocable)" if origin.revocable else ""
