"""The admin's forms for roles and the policy, on the console's pages."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from cluster.backoffice.editing import Editing
from cluster.backoffice.forms import ServiceForm
from cluster.console.access import SignedInRequest, way_back
from cluster.tenancy.models import Level
from cluster.tenancy.permissions import require


def is_editing(request: SignedInRequest) -> bool:
    return request.method == "POST" or "edit" in request.GET


def edit(request: SignedInRequest, kind: type[ServiceForm[Any]], row: object, deed: str) -> Editing:
    require(request.user, Level.ADMIN, deed)
    editing = Editing(kind, request.POST if request.method == "POST" else None, row, request.GET.dict())
    editing.submit(request.user)
    for field in editing.form.fields.values():
        widget = forms.CheckboxInput if isinstance(field, forms.BooleanField) else forms.TextInput
        field.widget = widget({name: value for name, value in field.widget.attrs.items() if name != "class"})
    return editing


def saved(request: SignedInRequest, what: str, otherwise: str) -> HttpResponse:
    messages.success(request, f"Saved {what}.")
    return redirect(way_back(request, otherwise))


def editing_context(request: SignedInRequest, editing: Editing, page: str) -> dict[str, object]:
    return {"editing": editing, "form": editing.form, "review": editing.review, "cancel_url": way_back(request, page)}


def status_of(editing: Editing | None) -> int:
    return 400 if editing and editing.form.errors else 200
