"""The small parts of the role pages."""

from django import template

from allocation.amounts import MEM, describe_amount, short_text
from allocation.names import is_within
from cluster.console.wording import brief_amount

register = template.Library()


@register.filter
def depth_below(role: str, top: str) -> int:
    """How far to indent it in a table that begins among the children of `top`, as a later page of the tree does."""
    while top and not is_within(role, top):
        top = top.rpartition("/")[0]
    return role.removeprefix(f"{top}/" if top else "").count("/")


@register.filter
def brief_named(thousandths: int, resource: str) -> str:
    text = describe_amount(resource, thousandths).replace(short_text(resource, thousandths), "{}", 1)
    return ("{} memory" if resource == MEM else text).replace("{}", brief_amount(resource, thousandths), 1)
