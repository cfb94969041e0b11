"""Scan and SequenceMap: what they iterate over."""

from collections.abc import Sequence

from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks.arguments import vector


def scan_settings(name: str, given: Sequence[int] | None, count: int) -> Sequence[int]:
    """One of Scan's lists of axes or directions, with an entry for each of `count` values. The default is 0."""
    if given is not None and len(given) != count:
        raise Fail(f"{name} {list(given)} must have {count} entries")
    return given or [0] * count


def scan_directions(name: str, given: Sequence[int] | None, count: int) -> list[slice]:
    """For each of `count` values, the slice that puts its first axis in the order of the iterations."""
    directions = scan_settings(name, given, count)
    if not set(directions) <= {0, 1}:
        raise Fail(f"{name} {list(directions)} must hold only 0 and 1")
    return [slice(None, None, -1 if reverse else 1) for reverse in directions]


def common_length(what: str, lengths: Sequence[int]) -> int:
    """The length of values that are iterated over together."""
    if len(set(lengths)) != 1:
        raise Fail(f"{what} must have one length, but have {list(lengths)}")
    return lengths[0]


def scan_lengths(given: Sequence[int] | None, batch: int, longest: int) -> Sequence[int]:
    """How many iterations each entry of the batch gets in Scan at opset 8."""
    if given is None:
        return [longest] * batch
    if len(vector("sequence_lens", given)) != batch or not all(0 <= length <= longest for length in given):
        raise InvalidArgument(f"sequence_lens {list(given)} must be {batch} lengths from 0 to {longest}")
    return given
