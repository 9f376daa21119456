import pytest

from allocation.errors import BadInput
from allocation.marks import mark_of
from allocation.parcels import PLAIN, REVOCABLE, UNMARKED, Origin, Parcel
from allocation.resources import Resources, parse_resources
from cluster.mesos_json.attributes import attributes_json, flat_attributes
from cluster.mesos_json.resources import Format, flat, parcel_json, parse_parcel

CPU = {"name": "cpus", "type": "SCALAR", "scalar": {"value": 1.5}}
LABELS = {"labels": [{"key": "b"}, {"key": "a", "value": "1"}]}
MARK = mark_of("ann", [("a", "1"), ("b", None)])


def ports(*bounds):
    return {"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": a, "end": b} for a, b in bounds]}}


ORIGINS = {
    "nothing": ({}, PLAIN),
    "a star, with nulls and stray keys": ({"role": "*", "reservation": None, "other": 1}, PLAIN),
    "revocable": ({"revocable": {}}, REVOCABLE),
    "old static": ({"role": "eng"}, Origin("eng", "")),
    "new static, not in a list": ({"reservations": {"type": "STATIC", "role": "eng"}}, Origin("eng", "")),
    "old dynamic, unmarked": ({"role": "eng", "reservation": {}}, Origin("eng", UNMARKED)),
    "old dynamic": ({"role": "eng", "reservation": {"principal": "ann", "labels": LABELS}}, Origin("eng", MARK)),
    "new dynamic": (
        {"reservations": [{"type": "DYNAMIC", "role": "eng", "principal": "ann", "labels": LABELS}]},
        Origin("eng", MARK),
    ),
}


@pytest.mark.parametrize(("fields", "origin"), ORIGINS.values(), ids=list(ORIGINS))
def test_both_formats_are_read_and_written(fields, origin):
    parcel = parse_parcel(CPU | fields)
    assert parcel == Parcel({origin: Resources({"cpus": 1500})})
    for format in (Format.OLD, Format.NEW, Format.BOTH):
        (written,) = parcel_json(parcel, format, "eng")
        assert parse_parcel(written) == parcel
        assert ("role" in written, "reservations" in written) == (
            format != Format.NEW,
            format != Format.OLD and bool(origin.role),
        )


def test_entries_add_up_and_empty_ones_vanish():
    more = [CPU | {"scalar": {"value": "2.0625"}}, ports((5, 6), (1, 2)), ports(("3", 3))]
    empty = [CPU | {"name": "mem", "scalar": {"value": 0}}, {"name": "drives", "type": "SET", "set": {}}]
    assert parse_parcel([CPU, *more, *empty]).flat() == parse_resources("cpus:3.563;ports:[1-3,5-6]")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        (CPU | {"name": ""}, "not a resource name"),
        (CPU | {"type": "TEXT"}, "type: must be"),
        (CPU | {"scalar": {"value": -1}}, "cannot be negative"),
        (CPU | {"scalar": {"value": "NaN"}}, "finite"),
        (CPU | {"set": {}}, "no other value"),
        ([CPU, ports() | {"name": "cpus"}], "two types"),
        (ports((5, 9), (1, 5)), "overlap"),
        (ports((2, 1)), "backwards"),
        ({"name": "drives", "type": "SET", "set": {"item": ["a", "a"]}}, "repeats"),
        (CPU | {"reservation": {}}, "cannot hold a reservation"),
        (CPU | {"role": "eng", "reservation": {"type": "DYNAMIC"}}, "no type or role"),
        (CPU | {"reservations": [{"role": "eng"}]}, "needs a type and a role"),
        (CPU | {"role": "ops", "reservations": [{"type": "STATIC", "role": "eng"}]}, "must agree"),
        (CPU | {"reservations": [{"type": "DYNAMIC", "role": name} for name in ("a", "a/b")]}, "stacked"),
        (CPU | {"disk": {"persistence": {"id": "v"}}}, "volumes"),
        (CPU | {"role": "a b"}, "not a role name"),
    ],
)
def test_what_cannot_be_right_is_refused(entry, said):
    with pytest.raises(BadInput, match=said):
        parse_parcel(entry)


def test_the_flat_form_always_has_four_scalars_and_the_rest_as_strings():
    shown = flat(parse_resources("cpus:0.5;ports:[80,7000-7099];drives:{b,a}"))
    assert shown == {"cpus": 0.5, "mem": 0, "disk": 0, "gpus": 0, "ports": "[80-80, 7000-7099]", "drives": "{a, b}"}


def test_attributes_are_scalars_ranges_or_text():
    attributes = {"level": 2, "cold": -1, "vlans": "[10-12]", "odd": "[9-1]", "cuda": "12.10"}
    assert [entry["type"] for entry in attributes_json(attributes)] == ["SCALAR", "TEXT", "RANGES", "TEXT", "TEXT"]
    assert flat_attributes(attributes) == attributes | {"cold": "-1"}
