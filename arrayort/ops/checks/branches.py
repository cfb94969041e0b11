"""The shapes in which hyper-connections' streams, gates and scales may be given."""

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.layouts import check_layout


def branched_shape(streams: Shape, num_branches: int) -> Shape:
    """[..., branches, hidden]. A `num_branches` of 0 means that the streams have that shape already."""
    if num_branches == 0:
        if len(streams) < 2:
            raise InvalidArgument(f"without num_branches, shape {list(streams)} must be [..., branches, hidden]")
        return streams
    if num_branches < 0 or not streams or streams[-1] % num_branches:
        raise InvalidArgument(f"the last axis of shape {list(streams)} does not split into {num_branches} branches")
    return (*streams[:-1], num_branches, streams[-1] // num_branches)


def gate_shape(name: str, branched: Shape, gates: Shape, streams: Shape) -> Shape:
    """That in which gates broadcast against `branched`. There is one for each branch, or for each value."""
    by_branch = (*branched[:-1], 1)
    check_layout(name, gates, *dict.fromkeys([branched[:-1], by_branch, branched, streams]))
    return branched if gates in (branched, streams) else by_branch


def scale_shape(branched: Shape, scale: Shape) -> Shape:
    """That in which a scale broadcasts against `branched`. The branches may share one."""
    branches, hidden = branched[-2:]
    check_layout("scale", scale, (hidden,), (branches, hidden), (branches * hidden,))
    return scale if scale == (hidden,) else (branches, hidden)
