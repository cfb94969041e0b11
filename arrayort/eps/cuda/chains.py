"""Runs of elementwise nodes that a provider turns into one expression."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from arrayort.graph.ir import Node, Value

# These bound the time to compile one expression, and the registers that its pointers need.
LONGEST_CHAIN = 24
MOST_CHAIN_INPUTS = 12


def chain_inputs(nodes: Sequence[Node], first: Sequence[Value] = ()) -> list[Value]:
    """The values that a chain takes, from `first` on. Constants of one element become part of its expression."""
    inner = {node.outputs[0] for node in nodes}
    read = [value for node in nodes for value in node.present_inputs if value not in inner]
    return list(dict.fromkeys([*first, *(v for v in read if v.constant is None or v.constant.size != 1)]))


def run_chain(
    nodes: Sequence[Node], inputs: Sequence[Value], xp: Any, *symbols: Any, stand_ins: Mapping[Node, Any] = {}
) -> Any:
    """What the last of `nodes` computes on the recording module `xp`, from a symbol for each of `inputs`.

    A stand-in is a function that takes the place of a node's definition.
    """
    known: dict[Value | None, Any] = {None: None, **dict(zip(inputs, symbols, strict=True))}
    for node in nodes:
        known |= {value: xp.asarray(value.constant) for value in node.present_inputs if value not in known}
        definition = stand_ins.get(node) or node.definition.with_attributes(node.attributes, 1)
        known[node.outputs[0]] = result = definition(xp, *[known[value] for value in node.inputs])
    return result


def private_producers(chain: list[Node], position: Mapping[Node, int], exported: Container[Value]) -> Iterator[Node]:
    """Those of the nodes in `position` whose result only `chain` reads. The caller may insert each into `chain`."""
    candidates = position.keys() & chain[-1].producers
    while candidates and len(chain) < LONGEST_CHAIN:
        node = max(candidates, key=position.__getitem__)  # Latest first, so that all its users have been decided.
        candidates.remove(node)
        result = node.outputs[0]
        if result not in exported and all(user in chain for user in result.users):
            yield node
            if node in chain:
                candidates.update(position.keys() & node.producers)
