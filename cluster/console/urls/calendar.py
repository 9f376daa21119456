from django.urls import URLPattern, path

from cluster.console.views import calendar, reservations, windows

urlpatterns: list[URLPattern] = [
    path("calendar/", calendar.calendar, name="calendar"),
    path("charts/calendar/", calendar.calendar_data, name="chart-calendar"),
    path("calendar/windows/new/", windows.schedule, name="schedule"),
    path("calendar/windows/rolling/", windows.rolling, name="rolling"),
    path("calendar/windows/<int:id>/", windows.window_detail, name="window"),
    path("calendar/windows/<int:id>/edit/", windows.edit, name="window-edit"),
    path("calendar/windows/<int:id>/end/", windows.end, name="window-end"),
    path("calendar/windows/<int:id>/cancel/", windows.cancel, name="window-cancel"),
    path("calendar/windows/<int:id>/cancel-rest/", windows.cancel_rest, name="window-cancel-rest"),
    path("calendar/reservations/new/", reservations.reserve, name="reserve"),
    path("calendar/reservations/<int:id>/", reservations.reservation_detail, name="reservation"),
    path("calendar/reservations/<int:id>/edit/", reservations.edit, name="reservation-edit"),
    path("calendar/reservations/<int:id>/end/", reservations.end, name="reservation-end"),
    path("calendar/reservations/<int:id>/cancel/", reservations.cancel, name="reservation-cancel"),
]
