"""The admin's page for the policy."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from cluster.backoffice.pages import Pages
from cluster.cycles.forms import PolicyForm
from cluster.cycles.models import PolicySettings


@admin.register(PolicySettings)
class PolicyPages(Pages[PolicySettings]):
    service_form = PolicyForm
    previews_changes = True

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, str] | None = None) -> Any:
        """There is one policy, so its form stands in place of a list."""
        return self.form_page(request, PolicySettings.objects.get())

    def has_change_permission(self, request: HttpRequest, obj: PolicySettings | None = None) -> bool:
        return True

    def name_of(self, row: PolicySettings) -> str:
        return "the policy"
