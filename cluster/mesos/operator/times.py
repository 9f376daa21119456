"""Times that are read as text, which is quicker than through Django when there are many."""

from datetime import UTC, datetime


def epoch_seconds(time: str) -> float:
    """Django has both databases speak UTC, which only PostgreSQL says."""
    return datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()
