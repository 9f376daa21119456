"""Reading pages as a visitor does."""

import html
import re

from django.utils.html import strip_tags

HOSTILE = "<img/src=x/onerror=alert(1)>"
HOSTILE_AGENT = "<b>%{x}&amp;?#\"'"


def markup(response, status=200):
    assert response.status_code == status
    return response.content.decode()


def words(response, status=200):
    """The page's text, with white space squeezed."""
    spaced = re.sub(r"</(td|th|dt|dd|h\d|p|div)>|<p\b[^>]*>", " ", markup(response, status))
    return " ".join(html.unescape(strip_tags(spaced)).split())


def data(response):
    assert response.status_code == 200
    return response.json()


def chart(console, name, **query):
    return data(console.get(f"/ui/charts/{name}/", query))


def by_role(drawn, panel, rows):
    return {role["name"]: row for role, row in zip(drawn["roles"], drawn["panels"][panel][rows], strict=True)}
