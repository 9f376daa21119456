from django.urls import URLPattern, path

from cluster.console.views import agents, charts, finding, jobs, overview, tasks

urlpatterns: list[URLPattern] = [
    path("", overview.overview, name="overview"),
    path("find/", finding.find, name="find"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/<int:id>/", jobs.job_detail, name="job"),
    path("jobs/<int:id>/cancel/", jobs.cancel, name="cancel"),
    path("tasks/<int:id>/", tasks.task_detail, name="task"),
    path("tasks/<int:id>/log/", tasks.log, name="log"),
    path("tasks/<int:id>/log/file/", tasks.log_file, name="log-file"),
    path("agents/", agents.agent_list, name="agents"),
    path("agents/<name>/", agents.agent_detail, name="agent"),
    path("agents/<name>/drain/", agents.drain, name="drain"),
    path("agents/<name>/resume/", agents.resume, name="resume"),
    path("gpus/", overview.gpus, name="gpus"),
    path("charts/history/", charts.history_data, name="chart-history"),
    path("charts/gpus/", charts.gpus_data, name="chart-gpus"),
]
