"""Static files, compressed as they are first asked for, since no step collects them beforehand."""

import gzip
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.templatetags.static import static
from whitenoise.middleware import WhiteNoiseFileResponse, WhiteNoiseMiddleware

PLOTLY = "plotly/plotly.min.js"
FOR_GOOD = "max-age=31536000, public, immutable"


@cache
def plotly_url() -> str:
    """It names the version, so a browser may keep the file, and the code compiled from it, for good."""
    return f"{static(PLOTLY)}?v={version('plotly')}"


@cache
def _compressed(path: str) -> bytes:
    return gzip.compress(Path(path).read_bytes(), compresslevel=6)


class StaticFiles(WhiteNoiseMiddleware):
    def __call__(self, request: HttpRequest) -> HttpResponseBase:  # type: ignore[override]
        response: HttpResponseBase = super().__call__(request)  # type: ignore[no-untyped-call]
        if not isinstance(response, WhiteNoiseFileResponse) or not request.path.endswith((".js", ".css", ".svg")):
            return response
        response["Vary"] = "Accept-Encoding"
        if request.get_full_path() == plotly_url():
            response["Cache-Control"] = FOR_GOOD
        file: Any = response.file_to_stream
        if not file or response.status_code != 200 or "gzip" not in request.headers.get("Accept-Encoding", ""):
            return response
        file.close()
        content = _compressed(file.name)
        changed = {"Content-Encoding": "gzip", "Content-Length": len(content)}
        return HttpResponse(content, headers={**response.headers, **changed})
