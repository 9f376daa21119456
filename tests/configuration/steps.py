"""Steps that the tests of applying and previewing share."""

import html
import re

from cluster.configuration.stored import export
from cluster.cycles.models import Pool
from cluster.tenancy.models import AuditEntry
from cluster.workloads.models import Job
from tests.rest.stage import reply


def send(client, document, *flags, **headers):
    return client.post("/api/configuration/?" + "&".join(flags), document, headers=headers)


def applied(client, document, *flags):
    return reply(send(client, document, *flags))


def changes(answer):
    return [(change["action"], change["title"]) for change in answer["changes"]]


def everything():
    """All that a change leaves behind."""
    return export(), Pool.objects.get().revision, AuditEntry.objects.count(), Job.objects.count()


def hidden_fields(page):
    found = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}
