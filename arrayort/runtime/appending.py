"""Caches that are bound as both an input and an output, so that a run need write only their new rows."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from arrayort.array.overwriting import OverwritableTensor
from arrayort.array.protocol import Array
from arrayort.eps.contract import ExecutionProvider
from arrayort.graph.ir import Graph
from arrayort.ops.registry import Kind


class Buffers(dict[str, Any]):
    """The arrays or `Resident`s to which outputs are bound, for as long as the feeds on devices stay the same too."""

    judged_by: object = None  # The table of appendable inputs for which the next two hold.
    device_caches: Mapping[str, OverwritableTensor] = {}  # By input.
    extended: Mapping[str, Any] = {}  # Their tensors, by output.


def appendable_inputs(graph: Graph, excluded_nodes: Container[str]) -> dict[str, str]:
    """The inputs that one node extends and nothing else reads, each with the output that it becomes."""
    output_names, found = {value: name for name, value in graph.outputs.items()}, {}
    for name, value in graph.inputs.items():
        readers = [(node, at) for node, places in value.users.items() for at in places]
        readers = [(node, at) for node, at in readers if node.definition.kind is not Kind.SHAPE]
        if len(readers) != 1 or value in output_names:
            continue
        [(node, position)] = readers
        results = [
            node.outputs[out] for at, out in node.definition.appends if at == position and out < len(node.outputs)
        ]
        if results and results[0] in output_names and node.name not in excluded_nodes:
            found[name] = output_names[results[0]]
    return found


def bound_caches(feeds: Mapping[str, Any], buffers: Mapping[str, Array], appendable: Mapping[str, str]) -> set[str]:
    """The names of the feeds that are also bound as their output's buffer, and overlap no other feed."""
    caches = {
        name
        for name, output in appendable.items()
        if output in buffers and is_same_memory(feeds.get(name), buffers[output]) and feeds[name].flags.carray
    }
    if not caches or any(isinstance(feed, list) for feed in feeds.values()):  # A sequence could hold a view of a cache.
        return set()
    return _apart(caches, {name: byte_bounds(x) for name, x in feeds.items() if isinstance(x, np.ndarray)})


def bound_device_caches(
    feeds: Mapping[str, Any], buffers: Mapping[str, Any], appendable: Mapping[str, str], provider: ExecutionProvider
) -> set[str]:
    """The same for feeds and buffers that are tensors in one of the provider's memories."""
    pairs = {name: (feeds[name], buffers[y]) for name, y in appendable.items() if name in feeds and y in buffers}
    bounds = {name: found for name, x in feeds.items() if pairs and (found := provider.byte_bounds(x))}

    def is_same(name: str, x: Any, y: Any) -> bool:
        is_alike = x.flags.c_contiguous and y.flags.c_contiguous and (x.dtype, x.shape) == (y.dtype, y.shape)
        return is_alike and (x is y or provider.byte_bounds(y) == bounds[name])

    return _apart({name for name, pair in pairs.items() if name in bounds and is_same(name, *pair)}, bounds)


def _apart(caches: set[str], bounds: Mapping[str, tuple[int, int]]) -> set[str]:
    furthest, owner = 0, ""
    for (start, end), name in sorted((span, name) for name, span in bounds.items()):
        if start < furthest:
            caches -= {name, owner}
        furthest, owner = max((furthest, owner), (end, name))
    return caches


def is_same_memory(a: object, b: Array) -> bool:
    is_alike = isinstance(a, np.ndarray) and (a.dtype, a.shape) == (b.dtype, b.shape) and a.flags.c_contiguous
    return is_alike and b.flags.c_contiguous and byte_bounds(np.asarray(a)) == byte_bounds(b)
