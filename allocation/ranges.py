"""Sets of whole numbers, such as ports, kept as ranges."""

from collections.abc import Iterable, Iterator

Ranges = tuple[tuple[int, int], ...]
"""Inclusive bounds, sorted, neither overlapping nor touching."""


def joined(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if result and first <= result[-1][1] + 1:
            result[-1] = (result[-1][0], max(last, result[-1][1]))
        else:
            result.append((first, last))
    return tuple(result)


def without(ranges: Ranges, taken: Ranges) -> Ranges:
    if not taken:
        return ranges
    left, at = [], 0
    for first, last in ranges:
        while at < len(taken) and taken[at][0] <= last:
            if taken[at][0] > first:
                left.append((first, taken[at][0] - 1))
            first = max(first, taken[at][1] + 1)
            if first > last:
                break
            at += 1
        if first <= last:
            left.append((first, last))
    return tuple(left)


def common(first: Ranges, second: Ranges) -> Ranges:
    return without(first, without(first, second))


def size(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def highest(ranges: Ranges, count: int) -> Ranges:
    kept = []
    for first, last in reversed(ranges):
        if count > 0:
            kept.append((max(first, last - count + 1), last))
            count -= last - first + 1
    return tuple(reversed(kept))


def numbers_in(ranges: Ranges) -> Iterator[int]:
    return (number for first, last in ranges for number in range(first, last + 1))


def ranges_of(numbers: Iterable[int]) -> Ranges:
    return joined((number, number) for number in numbers)
