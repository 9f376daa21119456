"""Numbers as words."""

import re

from allocation.amounts import Amounts, describe, short_text

_FRACTION_PAST_A_HUNDRED = re.compile(r"(?<=\d{3})\.\d+")


def brief_amount(resource: str, thousandths: int) -> str:
    """Past a hundred, a fraction is only noise. It is cut off, so that nearly all never reads as all."""
    return _FRACTION_PAST_A_HUNDRED.sub("", short_text(resource, thousandths))


def brief_amounts(amounts: Amounts) -> str:
    return _FRACTION_PAST_A_HUNDRED.sub("", describe(amounts))


def percent(share: float) -> str:
    """Never 0% of something that is held, nor 100% of something that has room left."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share * 100:,.{1 if share < 0.1 or 0.99 < share < 1 else 0}f}".removesuffix(".0") + "%"


def state_title(state: str) -> str:
    return state.replace("_", " ").capitalize()
