"""Every change that people make to the fleet. Each checks the level, validates, writes and audits."""

from cluster.fleet.services.agents import remove_agent
from cluster.fleet.services.footing import Conflict
from cluster.fleet.services.maintenance import create_window, delete_window, drain, resume, update_window, window_fields
from cluster.fleet.services.parcels import reserve_parcel, unreserve_parcel
from cluster.fleet.services.reservations import (
    BookingRefused,
    create_reservation,
    delete_reservation,
    reservation_fields,
    update_reservation,
)

__all__ = [
    "BookingRefused",
    "Conflict",
    "create_reservation",
    "create_window",
    "delete_reservation",
    "delete_window",
    "drain",
    "remove_agent",
    "reservation_fields",
    "reserve_parcel",
    "resume",
    "unreserve_parcel",
    "update_reservation",
    "update_window",
    "window_fields",
]
