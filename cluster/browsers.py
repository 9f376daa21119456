"""What keeps other sites, and text that users wrote, from acting in somebody's browser."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase, HttpResponseForbidden

Handler = Callable[[HttpRequest], HttpResponseBase]

# Plotly writes style sheets as it loads and paints heatmaps into data: images. No script runs but our own files.
CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data:",
        "font-src 'self'",
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)
# The admin's theme is built on Alpine, which makes functions of its own attributes.
ADMIN_POLICY = CONTENT_SECURITY_POLICY.replace("script-src 'self'", "script-src 'self' 'unsafe-eval'")


def content_security_policy(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = handle(request)
        is_admin = request.path_info.startswith("/admin/")
        response.setdefault("Content-Security-Policy", ADMIN_POLICY if is_admin else CONTENT_SECURITY_POLICY)
        return response

    return middleware


def refuse_borrowed_logins(handle: Handler) -> Handler:
    """A browser that was once asked for HTTP Basic sends it again with any site's form, and no CSRF token guards it."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        is_basic = request.headers.get("Authorization", "").lower().startswith("basic")
        if is_basic and _is_from_another_site(request):
            return HttpResponseForbidden("HTTP Basic is not taken from another site's page.", content_type="text/plain")
        return handle(request)

    return middleware


def _is_from_another_site(request: HttpRequest) -> bool:
    origin = request.headers.get("Origin")
    if origin is None or origin in settings.CSRF_TRUSTED_ORIGINS:
        return False
    return origin.partition("://")[2] != request.get_host()
