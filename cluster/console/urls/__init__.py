from cluster.console.urls import calendar, foresight, people, sharing, work

app_name = "console"

urlpatterns = [pattern for part in (work, foresight, sharing, calendar, people) for pattern in part.urlpatterns]
