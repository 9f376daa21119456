from django.urls import URLPattern, path

from cluster.console.views import charts, overview

urlpatterns: list[URLPattern] = [
    path("calendar/", overview.calendar, name="calendar"),
    path("charts/calendar/", charts.calendar_data, name="chart-calendar"),
]
