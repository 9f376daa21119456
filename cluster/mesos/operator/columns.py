"""Reading columns as text. Most rows repeat a few values, and text can be looked up instead of parsed again."""

from datetime import UTC, datetime

from django.db.models import TextField
from django.db.models.functions import Cast


def as_text(column: str) -> Cast:
    return Cast(column, TextField())


def epoch_seconds(time: str) -> float:
    """Django has both databases speak UTC, which only PostgreSQL says."""
    return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()
