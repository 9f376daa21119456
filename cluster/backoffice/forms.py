"""Forms that fill in a document for a service, and show its refusal beside the field that caused it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from django import forms
from django.db.models import Model
from django.http import QueryDict
from unfold.widgets import UnfoldAdminTextInputWidget

from allocation.errors import BadInput, Problem
from cluster.backoffice.wording import sentence
from cluster.tenancy.models import User

M = TypeVar("M", bound=Model)


class Section(NamedTuple):
    title: str
    fields: tuple[str, ...] = ()
    explanation: str = ""
    template: str = ""  # shown after the fields


def text_field(label: str, help_text: str = "", *, required: bool = False, **attrs: str) -> forms.CharField:
    widget = UnfoldAdminTextInputWidget(attrs={"autocomplete": "off", **attrs})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


def _as_sent(value: object) -> str:
    return "on" if value is True else "" if value is None or value is False else str(value)


class ServiceForm(forms.Form, Generic[M]):
    sections: ClassVar[tuple[Section, ...]]

    def __init__(self, data: QueryDict | None, row: M | None, asked: Mapping[str, str]) -> None:
        """`asked` is the address's query, with which a link fills in a new row."""
        super().__init__(data, initial=self.values_of(row) if row else dict(asked))
        self.row = row
        self.prepare()

    def values_of(self, row: M) -> dict[str, Any]:
        raise NotImplementedError

    def prepare(self) -> None:
        """Adds the fields and choices that depend on the row or the cluster."""

    def save(self, by: User) -> object:
        """Raises `BadInput`."""
        raise NotImplementedError

    def first_values(self) -> dict[str, str]:
        """What a browser would send if nothing were typed."""
        values = {name: field.prepare_value(self[name].initial) for name, field in self.fields.items()}
        return {name: _as_sent(value) for name, value in values.items()}

    def values_asked(self, asked: Mapping[str, str]) -> dict[str, str]:
        """What to type for a link's query, which names the document's fields."""
        ticks = {name for name in asked if isinstance(self.fields.get(name), forms.BooleanField)}
        return {
            name: _as_sent(text.lower() in ("true", "1", "on", "yes")) if name in ticks else text
            for name, text in asked.items()
            if name in self.fields
        }

    def refuse(self, error: BadInput) -> None:
        for problem in error.problems:
            self.add_error(self.field_for(problem), sentence(problem.message))

    def field_for(self, problem: Problem) -> str | None:
        name = re.split(r"[.\[]", problem.field)[0]
        return name if name in self.fields else None

    def layout(self) -> Iterator[tuple[Section, list[forms.BoundField]]]:
        for section in self.sections:
            yield section, [self[name] for name in section.fields if name in self.fields]
