from getpass import getuser
from typing import Any

from django.contrib.auth.management.commands import changepassword

from cluster.tenancy import audit, throttle
from cluster.tenancy.models import Door


class Command(changepassword.Command):
    """Django's, with an entry in the audit trail. It also lets in somebody who is throttled."""

    def handle(self, *args: Any, **options: Any) -> str | None:
        said, username = super().handle(*args, **options), options["username"] or getuser()
        throttle.forgive(username)
        with audit.through(Door.COMMAND):
            audit.record(audit.SYSTEM, "user.update", username, before={}, after={"password": "(changed)"})
        return said
