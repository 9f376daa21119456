from django.urls import URLPattern, path

from cluster.console.views import charts, roles

urlpatterns: list[URLPattern] = [
    path("roles/", roles.role_list, name="roles"),
    path("roles/<path:name>/", roles.role_detail, name="role"),
    path("charts/shares/", charts.shares_data, name="chart-shares"),
]
