"""Cutting an offer down to what is due, in a shape that a task can still use."""

from allocation.amounts import UNIT
from allocation.books.bundles import Lots
from allocation.offers.stock import Stocks
from allocation.vectors import FIELD, GPUS_SHIFT, Mask, Vector, fields, least, mask_of


def cut(stocks: Stocks, lots: Lots, most: Vector, named: Mask, in_step: Mask) -> Lots:
    """At most `most` of what is `named`, reservations first, and as large a fraction of what is `in_step`."""
    whole = sum(vector for origin, vector, _ in lots if not origin.revocable)
    kept = least(whole & named, most)
    fraction = max((amount / (whole >> shift & FIELD) for shift, amount in fields(kept)), default=0)
    if not fraction:
        return ()
    kept += whole & ~named & ~in_step
    kept += sum(round(amount * fraction) << shift for shift, amount in fields(whole & ~named & in_step))
    kept += -(kept >> GPUS_SHIFT & FIELD) % UNIT << GPUS_SHIFT  # a framework's task takes whole devices
    pieces = []
    for origin, vector, ports in lots:
        if not origin.revocable:
            vector = least(vector, kept)
            kept -= vector
        pieces.append(stocks.lot(origin, vector, ports))
    return tuple(piece for piece in pieces if piece[1])


def due_part(stocks: Stocks, lots: Lots, shortfall: Vector) -> Lots:
    """The reservations and what a guarantee owes, with a like part of the things that neither names."""
    due = shortfall + sum(vector for origin, vector, _ in lots if origin.role)
    return cut(stocks, lots, due, mask_of(due), in_step=-1)
