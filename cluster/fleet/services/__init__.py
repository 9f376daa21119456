"""Every change that people make to the fleet. Each checks the level, validates, writes and audits."""

from cluster.fleet.services.admission import BookingRefused
from cluster.fleet.services.agents import (
    deactivate_agent,
    empty_agent,
    mark_agent_gone,
    reactivate_agent,
    remove_agent,
    retire_drained_agents,
)
from cluster.fleet.services.footing import Conflict
from cluster.fleet.services.maintenance import (
    create_window,
    create_windows,
    delete_window,
    drain,
    resume,
    update_window,
    window_fields,
)
from cluster.fleet.services.parcels import reserve_parcel, unreserve_parcel
from cluster.fleet.services.reservations import (
    create_reservation,
    create_reservations,
    delete_reservation,
    reservation_fields,
    update_reservation,
)
from cluster.fleet.services.scheduling import bring_up, replace_schedule, take_down

__all__ = [
    "BookingRefused",
    "Conflict",
    "bring_up",
    "create_reservation",
    "create_reservations",
    "create_window",
    "create_windows",
    "deactivate_agent",
    "delete_reservation",
    "delete_window",
    "drain",
    "empty_agent",
    "mark_agent_gone",
    "reactivate_agent",
    "remove_agent",
    "replace_schedule",
    "reservation_fields",
    "reserve_parcel",
    "resume",
    "retire_drained_agents",
    "take_down",
    "unreserve_parcel",
    "update_reservation",
    "update_window",
    "window_fields",
]
