"""How services find the rows that a change is about."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from django.db.models import Model, QuerySet

from allocation.errors import BadInput, quoted, suggestion

M = TypeVar("M", bound=Model)


def named(rows: QuerySet[M], names: Iterable[str], *, field: str, key: str = "name") -> dict[str, M]:
    """The rows with these names. An unknown one is refused, as the document's `field`, with the nearest name."""
    wanted = list(dict.fromkeys(names))
    found: dict[str, M] = rows.in_bulk(wanted, field_name=key)
    for name in wanted:
        if name not in found:
            raise BadInput(no_such(rows, name, key=key), field=field)
    return found


def no_such(rows: QuerySet[M], name: str, *, key: str = "name") -> str:
    nearest = suggestion(name, rows.values_list(key, flat=True))
    return f"there is no {rows.model._meta.verbose_name} {quoted(name)}{nearest}"


def afresh(row: M) -> M:
    """The row as it is stored now, locked. The caller's copy may be stale, or hold a form's unsaved values."""
    current = row.__class__._default_manager.select_for_update(no_key=True).filter(pk=row.pk).first()
    if current is None:
        raise BadInput(f"this {row._meta.verbose_name} has been deleted")
    return current


def some_of(names: Sequence[object], shown: int = 5) -> str:
    """The first few, for a message that says what is in the way."""
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + rest
