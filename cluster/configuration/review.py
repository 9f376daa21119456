"""Preview, then save: the one flow behind every form, in the console and the admin, that changes the configuration."""

from collections.abc import Callable
from typing import Any

from django.http import QueryDict

from cluster.configuration.previews import Outlook, outlook_of
from cluster.configuration.rehearsal import Done, perform
from cluster.configuration.stored import Setting
from cluster.configuration.trail import Change
from cluster.configuration.versions import Stale, digest, require_version, version_of
from cluster.foresight.desk import Busy

SEEN, SHOWN, PREVIEWED, PREVIEW_ONLY = "seen", "shown", "previewed", "preview"
_NOT_TYPED = {SEEN, SHOWN, PREVIEWED, PREVIEW_ONLY, "csrfmiddlewaretoken", "save", "post", "_save", "_continue"}


class Review:
    """A change is saved only when the values that were previewed come back, and what they replace is as it was.

    Its form carries `hidden_fields`. With a `row`, it also notices changes made since the form was first shown.
    """

    def __init__(self, posted: QueryDict, row: Setting | None = None, *, typed: object = None) -> None:
        """`typed` is all that the effects depend on, if that is not simply all that was posted."""
        self.posted, self._row, self._given = posted, row, typed
        self._seen = posted.get(SEEN) or (version_of(row) if row else "")
        self._previewed = ""
        self.saved = False
        self.result: Any = None
        self.changes: list[Change] | None = None  # none until it has run
        self.outlook: Outlook | None = None
        self.trouble = ""  # why there is no outlook; it may be saved all the same
        self.stale: Stale | None = None
        self.overtaken = False  # Save was pressed, but on something other than what was previewed

    @property
    def hidden_fields(self) -> dict[str, str]:
        return {SEEN: self._seen, PREVIEWED: self._previewed}

    def notice_changes(self) -> bool:
        """Whether somebody else has changed the row. From here on their change counts as seen."""
        if self._row and version_of(self._row) != self._seen:
            perform(self._check_row, keep=lambda _: False)
        return bool(self.stale)

    def run(self, act: Callable[[], object]) -> bool:
        """Whether it was saved. `act` calls services, and what they raise is passed on."""

        def checked() -> object:
            self._check_row()
            return act()

        done = perform(checked, keep=self._is_confirmed)
        self.result, self.saved = done.result, self._is_confirmed(done)
        if self.saved:
            return True
        self.overtaken = bool(self.posted.get(PREVIEWED)) and PREVIEW_ONLY not in self.posted and not self.stale
        self._previewed, self.changes = self._token(done), done.changes
        try:
            if done.changes:
                self.outlook = outlook_of(done)
        except Busy as error:
            self.trouble = str(error)
        return False

    def _check_row(self) -> None:
        if self._row:
            try:
                require_version(self._row, [self._seen])
            except Stale as stale:
                self.stale, self._seen = stale, digest(stale.current)

    def _is_confirmed(self, done: Done[Any]) -> bool:
        asked = PREVIEW_ONLY not in self.posted and not self.stale
        return asked and self.posted.get(PREVIEWED) == self._token(done)

    def _token(self, done: Done[Any]) -> str:
        """Of what was typed and what it replaces. What it makes may hold the time of day, so that is left out."""
        return digest(
            [
                self._given or self._typed(),
                [(change.subject, change.before) for change in done.changes if change.before],
            ]
        )

    def _typed(self) -> list[tuple[str, list[str]]]:
        typed = ((name, [value for value in values if value]) for name, values in self.posted.lists())
        return sorted((name, values) for name, values in typed if values and name not in _NOT_TYPED)
