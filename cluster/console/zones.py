"""The viewer's time zone, which a script leaves in a cookie, and forms whose times are typed in it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.http import HttpRequest
from django.utils import timezone

from allocation.errors import BadInput, read_field
from cluster.console.asking import ConsoleForm
from cluster.local_times import clock_text, read_time, zone_named


def viewers_zone(request: HttpRequest) -> ZoneInfo:
    """A form says in which zone it was filled in, since a laptop may travel before it is sent."""
    try:
        return zone_named(request.POST.get("tz") or request.COOKIES.get("time_zone", ""))
    except BadInput:
        return zone_named("UTC")


class ZonedForm(ConsoleForm):
    tz = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, request: HttpRequest, initial: Mapping[str, Any] | None = None) -> None:
        self.zone, self.now = viewers_zone(request), timezone.now()
        self._stored = {name: value for name, value in (initial or {}).items() if isinstance(value, datetime)}
        shown = {name: clock_text(time, self.zone) for name, time in self._stored.items()}
        posted = request.POST if request.method == "POST" else None
        super().__init__(posted, initial={**(initial or {}), **shown, "tz": self.zone.key})

    def time(self, name: str) -> datetime | None:
        """None if it is blank. A stored time that was left alone keeps its fraction of a second."""
        text = self.cleaned_data[name]
        if name in self._stored and text == self.initial[name]:
            return self._stored[name]
        return read_field(name, lambda _: read_time(text, self.zone, self.now), text) if text else None
