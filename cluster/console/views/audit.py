"""The audit trail."""

from dataclasses import dataclass

from django.http import HttpResponse
from django.shortcuts import render
from django.utils.text import Truncator

from cluster.backoffice.changes import Change, changes_in, differences
from cluster.console.access import SignedInRequest, page
from cluster.console.listing import Box, Listing
from cluster.console.rows import by_id
from cluster.tenancy.filters import LocalAuditFilter
from cluster.tenancy.models import AuditEntry, Door, Level
from cluster.tenancy.permissions import require

BOXES = {
    "actor": Box("Who"),
    "action": Box("Action", "role, or role.update"),
    "without": Box("Leave out", "job"),
    "search": Box("Subject", "Part of a name"),
    "since": Box("Since", "2031-03-01, or -2h"),
    "until": Box("Until"),
}
CHANGES_A_ROW, LONGEST_VALUE = 4, 80


@dataclass(frozen=True)
class Row:
    entry: AuditEntry
    changes: list[Change]
    more: int


@page
def audit(request: SignedInRequest) -> HttpResponse:
    require(request.user, Level.OPERATOR, "read the audit trail")
    listing = Listing(request.GET, LocalAuditFilter, AuditEntry.objects.all(), BOXES)
    entries = listing.page()
    context = {"listing": listing, "page": entries, "rows": [_row(entry) for entry in entries]}
    return render(request, "console/people/audit.html", context | {"doors": Door.choices}, status=listing.status)


@page
def audit_entry(request: SignedInRequest, id: int) -> HttpResponse:
    require(request.user, Level.OPERATOR, "read the audit trail")
    entry = by_id(AuditEntry.objects.all(), id)
    changed = {change.field for change in differences(entry.before, entry.after)}
    changes = changes_in(entry)
    return render(request, "console/people/audit_entry.html", {"entry": entry, "changes": changes, "changed": changed})


def _row(entry: AuditEntry) -> Row:
    changes = differences(entry.before, entry.after)
    shown = changes[:CHANGES_A_ROW]
    brief = [Change(name, *(Truncator(text[:200]).chars(LONGEST_VALUE) for text in texts)) for name, *texts in shown]
    return Row(entry, brief, len(changes) - len(brief))
