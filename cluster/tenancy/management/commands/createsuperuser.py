from typing import Any

from django.contrib.auth.management.commands import createsuperuser

from cluster.tenancy import audit
from cluster.tenancy.models import Door, User
from cluster.tenancy.services import user_fields


class Command(createsuperuser.Command):
    """Django's, with an entry in the audit trail."""

    def handle(self, *args: Any, **options: Any) -> None:
        super().handle(*args, **options)
        admin = User.objects.filter(is_superuser=True).latest("id")
        with audit.through(Door.COMMAND):
            audit.record(audit.SYSTEM, "user.create", admin, after=user_fields(admin))
