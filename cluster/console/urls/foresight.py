from django.urls import URLPattern, path

from cluster.console.views import why

urlpatterns: list[URLPattern] = [path("jobs/<int:id>/why/", why.why, name="why")]
