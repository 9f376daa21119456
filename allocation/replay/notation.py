"""Parcels as histories write them: Mesos's text, with `{dynamic}` or `{revocable}` before the colon."""

import re

from allocation.amounts import PORTS, plain
from allocation.errors import BadInput, quoted
from allocation.names import parse_role_name
from allocation.parcels import UNMARKED, Origin, Parcel
from allocation.resources import LAST_PORT, Resources, parse_values

_ITEM = re.compile(
    r"\s*([^:(){}]*)(?:\(([^()]*)\))?\s*(?:\{(dynamic|revocable)\})?\s*(:.*)?", re.DOTALL | re.IGNORECASE
)


def parse_parcel(written: object) -> Parcel:
    if not isinstance(written, str):
        raise BadInput(f"must be text such as 'cpus:2;mem(eng):512', not {quoted(written)}")
    return Parcel.of(map(_part, filter(str.strip, written.split(";"))))


def _part(item: str) -> tuple[Origin, Resources]:
    match = _ITEM.fullmatch(item)
    if match is None:
        raise BadInput(
            f"{quoted(item)} must be like cpus:2, cpus(eng):2, cpus(eng){{dynamic}}:2 or cpus{{revocable}}:2"
        )
    name, role, mark, value = (part or "" for part in match.groups())
    role, mark = "" if role.strip() in ("", "*") else parse_role_name(role), mark.lower()
    if mark and (mark == "dynamic") != bool(role):
        raise BadInput(f"{quoted(item)}: what is dynamic names a role, and what is revocable names none")
    resources = Resources.of(parse_values(name + value))
    if resources.sets or resources.ranges.keys() - {PORTS} or PORTS in resources.scalars:
        raise BadInput(f"{quoted(item)}: ports are ranges, and all else that is offered is a number")
    if any(last > LAST_PORT for _, last in resources.ranges.get(PORTS, ())):
        raise BadInput(f"ports end at {LAST_PORT}")
    return Origin(role, UNMARKED if mark == "dynamic" else "", mark == "revocable"), resources


def parcel_text(parcel: Parcel) -> str:
    items: dict[str, str] = {}
    for origin, part in parcel.parts.items():
        kind = (
            f"({origin.role})" * bool(origin.role) + "{dynamic}" * bool(origin.mark) + "{revocable}" * origin.revocable
        )
        items |= {name + kind: str(plain(amount)) for name, amount in part.scalars.items()}
        if ports := part.ranges.get(PORTS):
            items[PORTS + kind] = f"[{','.join(f'{first}-{last}' for first, last in ports)}]"
    return ";".join(f"{kind}:{items[kind]}" for kind in sorted(items))
