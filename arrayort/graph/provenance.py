"""The nodes of the user's model, and what became of each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Fate(StrEnum):
    KEPT = "kept"
    FUSED = "fused"  # With other nodes of the model.
    REWRITTEN = "rewritten"  # Alone, as other operators.
    MERGED = "merged"  # With a node that computes the same.
    FOLDED = "folded"  # Computed at load.
    INLINED = "inlined"  # Replaced by the nodes of its function or of one branch.
    REMOVED = "removed"  # The node has no effect.
    UNUSED = "unused"  # Nothing reads its results, or nothing does any more.


class Rewrite(NamedTuple):
    fate: Fate
    rule: str
    into: Origin | str = ""  # The node that it was merged with, or the name of a value, function or branch.


@dataclass(eq=False)
class Origin:
    """A node of the user's model. Names may repeat, so origins are compared by identity."""

    name: str
    domain: str
    op_type: str
    outputs: tuple[str, ...] = ()
    owner: Origin | None = None  # The node whose body or function contains this node.
    scopes: str = ""  # The modules that contain the node, if PyTorch's exporter has listed them.
    # An ordered set of the rewrites of all the nodes that stand for this origin.
    rewrites: dict[Rewrite, None] = field(default_factory=dict)


def note(origins: Iterable[Origin], rewrite: Rewrite) -> None:
    for origin in origins:
        origin.rewrites.pop(rewrite, None)
        origin.rewrites[rewrite] = None
