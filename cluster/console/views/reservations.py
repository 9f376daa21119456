"""Reservations and bookings: one's page, and every change to them, each previewed first."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from allocation.amounts import exact_text, in_reading_order
from allocation.errors import BadInput
from cluster.console.access import SignedInRequest, action, page
from cluster.console.asking import AMOUNTS
from cluster.console.calendar_forms import ReservationForm
from cluster.console.listing import PAGE_SIZE
from cluster.console.rows import by_id
from cluster.console.schedule import slots_text
from cluster.console.spans import ask, confirm, phase_of
from cluster.fleet import services
from cluster.fleet.models import Reservation
from cluster.moments import iso
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require

RESERVATIONS = Reservation.objects.select_related("role", "agent")


@page
def reservation_detail(request: SignedInRequest, id: int) -> HttpResponse:
    reservation = by_id(RESERVATIONS, id)
    slots = reservation.slots.order_by("agent__name").values_list("agent__name", "count")
    context = {
        "reservation": reservation,
        "fields": services.reservation_fields(reservation),
        "what": slots_text(reservation.count, reservation.amounts),
        "phase": phase_of(reservation, timezone.now()),
        "page": Paginator(slots, PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render(request, "console/calendar/reservation.html", context)


@action
def reserve(request: SignedInRequest) -> HttpResponse:
    require(request.user, Level.OPERATOR, "make reservations")
    form = ReservationForm(request, {name: request.GET.get(name, "") for name in ("role", "agent")})
    words = {"heading": "Reserve", "verb": "Reserve", "done": "The reservation is made."}
    return ask(request, form, lambda: services.create_reservation(form.document(), by=request.user), words)


@action
def edit(request: SignedInRequest, id: int) -> HttpResponse:
    stored = _to_change(request, id)
    amounts = {name: exact_text(name, stored.amounts[name]) for name in in_reading_order(stored.amounts)}
    others = "; ".join(f"{name}:{text}" for name, text in amounts.items() if name not in AMOUNTS)
    usual = {name: amounts.get(name, "") for name in AMOUNTS}
    shown = {"role": stored.role.name, **usual, "resources": others, "count": str(stored.count)}
    form = ReservationForm(
        request, {**shown, "agent": str(stored.agent or ""), "start": stored.start, "end": stored.end}
    )
    words = {"heading": f"Change reservation {id}", "verb": "Save", "done": "The reservation is changed."}
    return ask(
        request, form, lambda: services.update_reservation(stored, form.document(), by=request.user), words, stored
    )


@action
def end(request: SignedInRequest, id: int) -> HttpResponse:
    stored, now = _to_change(request, id), timezone.now()
    if phase_of(stored, now) == "coming":
        return redirect("console:reservation-cancel", id)
    if phase_of(stored, now) == "over":
        raise BadInput(f"{stored} is over already")
    words = {"heading": f"End reservation {id} now?", "verb": "End it now", "done": "The reservation is over."}
    return confirm(
        request, stored, lambda: services.update_reservation(stored, {"end": iso(now)}, by=request.user), words
    )


@action
def cancel(request: SignedInRequest, id: int) -> HttpResponse:
    stored = _to_change(request, id)
    words = {
        "heading": f"Cancel reservation {id}?",
        "verb": "Cancel the reservation",
        "done": "The reservation is cancelled.",
    }
    return confirm(request, stored, lambda: services.delete_reservation(stored, by=request.user), words, deletes=True)


def _to_change(request: SignedInRequest, id: int) -> Reservation:
    require(request.user, Level.OPERATOR, "change reservations")
    return by_id(RESERVATIONS, id)
