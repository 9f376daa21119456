from django.urls import URLPattern, path

from cluster.console.views import accounting, audit, sessions, tokens

urlpatterns: list[URLPattern] = [
    path("login/", sessions.sign_in, name="login"),
    path("logout/", sessions.sign_out, name="logout"),
    path("password/", sessions.password, name="password"),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/new/", tokens.new_token, name="token-new"),
    path("tokens/<int:id>/", tokens.token_detail, name="token"),
    path("tokens/<int:id>/expire/", tokens.expire, name="token-expire"),
    path("tokens/<int:id>/revoke/", tokens.revoke, name="token-revoke"),
    path("audit/", audit.audit, name="audit"),
    path("audit/<int:id>/", audit.audit_entry, name="audit-entry"),
    path("accounting/", accounting.accounting, name="accounting"),
    path("accounting/file/", accounting.accounting_file, name="accounting-file"),
    path("charts/hours/", accounting.hours_data, name="chart-hours"),
]
