from django.urls import URLPattern, path

from cluster.console.views import sessions

urlpatterns: list[URLPattern] = [
    path("login/", sessions.sign_in, name="login"),
    path("logout/", sessions.sign_out, name="logout"),
]
