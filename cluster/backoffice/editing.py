"""A form that is previewed before it is saved. The console's role and policy pages use it, as the admin's do."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from django.http import QueryDict

from allocation.errors import BadInput
from cluster.backoffice.forms import ServiceForm
from cluster.backoffice.resource_table import OTHER
from cluster.backoffice.spans import WHEN
from cluster.configuration.review import PREVIEW_ONLY, SHOWN, Review
from cluster.configuration.versions import digest
from cluster.tenancy.models import User


class Editing:
    def __init__(
        self, kind: type[ServiceForm[Any]], posted: QueryDict | None, row: Any, asked: Mapping[str, str]
    ) -> None:
        """With a row, what is `asked` in the address counts as typed, and is previewed at once."""
        self.form = kind(None, row, asked)
        self._first = self.form.first_values()
        if posted is None and row and (typed := self.form.values_asked(asked)):
            posted = QueryDict(urlencode(self._first | typed))
        self.review = Review(posted or QueryDict(), row)
        if posted is not None:
            if self.review.notice_changes():
                self.review.posted = self._merged(posted)
            self.form = kind(self.review.posted, row, asked)

    @property
    def shown(self) -> str:
        """For a hidden field, by which the next request tells what was typed from what was only left as it was."""
        return urlencode({name: _mark(text) for name, text in self._first.items()})

    @property
    def changes_nothing(self) -> bool:
        """Whether Save was pressed on a form that is just as it is stored."""
        review = self.review
        return (
            review.changes == []
            and not review.stale
            and bool(review.posted.get(SHOWN))
            and PREVIEW_ONLY not in review.posted
        )

    def submit(self, by: User) -> bool:
        """Whether it was saved."""
        if self.form.is_valid():
            try:
                return self.review.run(lambda: self.form.save(by=by))
            except BadInput as error:
                self.form.refuse(error)
        return False

    def _merged(self, posted: QueryDict) -> QueryDict:
        """What was typed stays. Every other field takes what the other person saved, so that it is not undone."""
        shown = dict(parse_qsl(posted.get(SHOWN, "")))
        typed = {name for name in {*self._first, *posted} if _mark(posted.get(name, "")) != shown.get(name, _mark(""))}
        # Other resources are known by their rows' places, and times by their zone, so those go together.
        others = {name for name in {*self._first, *posted} if f"_{OTHER}" in name}
        kept = typed.union(*(group for group in (others, set(WHEN.fields)) if group & typed))
        merged = posted.copy()
        for name in {*self._first, *others} - kept:
            merged[name] = self._first.get(name, "")
        return merged


def _mark(text: str) -> str:
    return digest(text)[:8]
