"""The settings of the allocation rules."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from allocation.documents.misspellings import policy_warnings
from cluster.console.access import SignedInRequest, action
from cluster.console.editing import edit, editing_context, is_editing, saved, status_of
from cluster.cycles.forms import PolicyForm
from cluster.cycles.models import PolicySettings
from cluster.cycles.reader import current_books


@action
def policy(request: SignedInRequest) -> HttpResponse:
    row, address = PolicySettings.objects.get(), reverse("console:policy")
    editing = edit(request, PolicyForm, row, "change the policy") if is_editing(request) else None
    if editing and editing.review.saved:
        return saved(request, "the policy", address)
    with current_books() as books:
        warnings = policy_warnings(books.policy, books.layout.unpack(books.totals))
    context = editing_context(request, editing, address) if editing else {"form": PolicyForm(None, row, {})}
    return render(request, "console/policy.html", context | {"warnings": warnings}, status=status_of(editing))
