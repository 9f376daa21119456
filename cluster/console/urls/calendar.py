from django.urls import URLPattern, path

from cluster.console.views import calendar

urlpatterns: list[URLPattern] = [
    path("calendar/", calendar.calendar, name="calendar"),
    path("charts/calendar/", calendar.calendar_data, name="chart-calendar"),
]
