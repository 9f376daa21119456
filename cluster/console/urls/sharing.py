from django.urls import URLPattern, path

from cluster.console.views import roles, shares

urlpatterns: list[URLPattern] = [
    path("roles/", roles.role_list, name="roles"),
    path("roles/<path:name>/", roles.role_detail, name="role"),
    path("charts/shares/", shares.shares_data, name="chart-shares"),
]
