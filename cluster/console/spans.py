"""What the pages of windows and of reservations share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from allocation.errors import BadInput
from cluster.configuration.review import Review
from cluster.console.access import SignedInRequest, way_back
from cluster.console.calendar_forms import SpanForm
from cluster.fleet.models import MaintenanceWindow, Reservation
from cluster.fleet.services import BookingRefused
from cluster.local_times import clock_text
from cluster.moments import iso

Span = MaintenanceWindow | Reservation


def phase_of(span: Span, now: datetime) -> Literal["coming", "open", "over"]:
    if span.end and span.end <= now:
        return "over"
    return "coming" if span.start and span.start > now else "open"


def ask(
    request: SignedInRequest, form: SpanForm, act: Callable[[], Span], words: dict[str, str], span: Span | None = None
) -> HttpResponse:
    """A form, then its preview, then the change. `words` are its heading, its verb, and what to say when done."""
    review = Review(request.POST, span)
    if form.is_valid():
        with form.marking(), _on_the_clock_of(form):
            if review.run(act):
                messages.success(request, words["done"])
                return redirect(_page_of(review.result))
    back = _page_of(span) if span else reverse("console:calendar")
    context = {"form": form, "review": review, "back": back, **_crumb(span), **words}
    return render(request, form.page_template, context, status=form.status)


def confirm(
    request: SignedInRequest, span: Span, act: Callable[[], object], words: dict[str, str], *, deletes: bool = False
) -> HttpResponse:
    """A page with nothing to type: it previews at once."""
    review, back = Review(request.POST, span), way_back(request, _page_of(span))
    if review.run(act):
        messages.success(request, words["done"])
        return redirect(way_back(request, reverse("console:calendar")) if deletes else back)
    context = {"review": review, "back": back, "danger": deletes, **_crumb(span), **words}
    return render(request, "console/calendar/form_page.html", context)


def _crumb(span: Span | None) -> dict[str, object]:
    return {"stored": span, "stored_url": _page_of(span)} if span else {}


def _page_of(span: Span) -> str:
    return reverse("console:reservation" if isinstance(span, Reservation) else "console:window", args=[span.pk])


@contextmanager
def _on_the_clock_of(form: SpanForm) -> Iterator[None]:
    """The start that a refusal offers can then be typed back as it stands."""
    try:
        yield
    except BookingRefused as refusal:
        field, message = refusal.problems[0]
        if refusal.earliest:
            message = message.replace(str(iso(refusal.earliest)), clock_text(refusal.earliest, form.zone))
        raise BadInput(message, field=field) from None
