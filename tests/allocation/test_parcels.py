from hypothesis import given
from hypothesis import strategies as st

from allocation.parcels import Parcel
from allocation.ranges import common, highest, numbers_in, ranges_of, size, without
from allocation.replay.notation import parse_parcel

NUMBERS = st.sets(st.integers(0, 30))


@given(NUMBERS, NUMBERS, st.integers(0, 35))
def test_ranges_behave_as_sets(first, second, count):
    ours, theirs = ranges_of(first), ranges_of(second)

    assert (set(numbers_in(ours)), size(ours)) == (first, len(first))
    assert without(ours, theirs) == ranges_of(first - second)
    assert common(ours, theirs) == ranges_of(first & second)
    assert highest(ours, count) == ranges_of(sorted(first, reverse=True)[:count])


def test_origins_never_stand_in_for_each_other():
    parcel = parse_parcel("cpus:1;cpus(a):2;cpus(a){dynamic}:4;cpus{revocable}:8;ports(a):[1-5]")

    assert parcel.flat().scalars == {"cpus": 15_000}
    assert parcel.covers(parse_parcel("cpus(a){dynamic}:4;ports(a):[2-3]"))
    assert not any(parcel.covers(parse_parcel(text)) for text in ("cpus:2", "cpus(a):3", "cpus(b):1", "ports:[1-1]"))
    assert parcel - parse_parcel("cpus:9;cpus{revocable}:8;cpus(a):2;ports(a):[2-4]") == parse_parcel(
        "cpus(a){dynamic}:4;ports(a):[1-1,5-5]"
    )
    assert Parcel.from_json(parcel.to_json()) == parcel
