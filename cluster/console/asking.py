"""Forms that fill in a document for a service. They keep what was typed, and mark the field that was refused."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied

from allocation.amounts import CPUS, GPUS, MEM
from allocation.errors import BadInput, Problem

AMOUNTS = (CPUS, MEM, GPUS)  # the resources that have a field of their own


def line(label: str, hint: str = "", *, required: bool = False, **attributes: str) -> forms.CharField:
    """Text, which the service's document parses."""
    widget = forms.TextInput({"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=hint, required=required, widget=widget)


def lines(label: str, hint: str = "", *, required: bool = False, rows: int = 3, **attributes: str) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "autocapitalize": "none", "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=hint, required=required, widget=widget, strip=False)


def tick(label: str, hint: str = "", **options: Any) -> forms.BooleanField:
    return forms.BooleanField(label=label, help_text=hint, required=False, **options)


def amount_field(problem: Problem) -> str:
    """Which of `AMOUNTS` to mark for a fault in a document's resources."""
    named = re.search(r"\b(?:(?P<cpus>cpus?)|(?P<mem>mem|memory)|(?P<gpus>gpus?))\b", str(problem), re.IGNORECASE)
    return (named and named.lastgroup) or CPUS


class ConsoleForm(forms.Form):
    @property
    def status(self) -> int:
        return 400 if self.errors else 200

    @contextmanager
    def marking(self) -> Iterator[None]:
        """A service's refusal ends the block, and is shown beside the fields that it names."""
        try:
            yield
        except BadInput as error:
            for problem in error.problems:
                name = self.field_for(problem)
                self.add_error(name, problem.message if name == problem.field else str(problem))

    def field_for(self, problem: Problem) -> str | None:
        name = re.split(r"[.\[]", problem.field)[0]
        return name if name in self.fields else None


@contextmanager
def refusals_as_bad_input(field: str) -> Iterator[None]:
    """For a value that the visitor may not use. The page for a refusal would lose what they had typed."""
    try:
        yield
    except PermissionDenied as error:
        raise BadInput(str(error), field=field) from None
