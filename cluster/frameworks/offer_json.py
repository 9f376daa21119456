"""Offers and inverse offers, as the v1 API gives them."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from allocation.parcels import Parcel
from cluster.fleet.ids import agent_id
from cluster.frameworks.executors.launching import executor_ids
from cluster.frameworks.ids import offer_id
from cluster.frameworks.models import Capability, Framework, InverseOffer, Offer
from cluster.mesos_json.attributes import attributes_json
from cluster.mesos_json.loose import Json, nanoseconds, pruned, wrapped
from cluster.mesos_json.resources import Format, parcel_json


def resources_for(framework: Framework, parcel: Parcel, role: str) -> list[Json]:
    """In the format that the framework understands."""
    format = Format.NEW if framework.can(Capability.RESERVATION_REFINEMENT) else Format.OLD
    return parcel_json(parcel, format, _allocated_to(framework, role))


def offers_json(framework: Framework, offers: Sequence[Offer]) -> list[Json]:
    """Select their `agent`."""
    executors = executor_ids(framework, [offer.agent_id for offer in offers]) if offers else {}
    return [
        pruned(
            {
                **_heading(framework, offer),
                "hostname": offer.agent.name,
                "resources": resources_for(framework, Parcel.from_json(offer.parcel), offer.role_name),
                "attributes": attributes_json(offer.agent.attributes),
                "executor_ids": [wrapped(id) for id in executors.get(offer.agent_id, ())],
                "unavailability": offer.window_start and _unavailability(offer.window_start, offer.window_end),
                "allocation_info": (role := _allocated_to(framework, offer.role_name)) and {"role": role},
            }
        )
        for offer in offers
    ]


def inverse_offers_json(framework: Framework, offers: Iterable[InverseOffer]) -> list[Json]:
    return [
        {**_heading(framework, offer), "unavailability": _unavailability(offer.window_start, offer.window_end)}
        for offer in offers
    ]


def _allocated_to(framework: Framework, role: str) -> str | None:
    return framework.role_as_written(role) if framework.can(Capability.MULTI_ROLE) else None


def _heading(framework: Framework, offer: Offer | InverseOffer) -> Json:
    return {
        "id": wrapped(offer_id(offer.number)),
        "framework_id": wrapped(framework.mesos_id),
        "agent_id": wrapped(agent_id(offer.agent_id)),
    }


def _unavailability(start: datetime, end: datetime | None) -> Json:
    return pruned({"start": nanoseconds(start), "duration": end and nanoseconds(end - start)})
