from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(url="/ui/")),
    path("", include("cluster.cycles.urls")),
    path("", include("cluster.mesos.operator.urls")),
    path("ui/", include("cluster.console.urls")),
    path("api/", include("cluster.rest.urls")),
    path("admin/", admin.site.urls),
]
