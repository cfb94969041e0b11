"""Keeps a fusion from hiding a node from a plugin that would take it.

A plugin may have a kernel for a fused operator, or only for some of its parts. Only asking about both tells which.
"""

from collections.abc import Callable, Sequence

from arrayort.eps.registry import ActiveProvider
from arrayort.graph.provenance import Fate, Origin
from arrayort.partition.records import Assignment, Records


def hidden_nodes(fused: Records, ask_unfused: Callable[[], Records], providers: Sequence[ActiveProvider]) -> list[int]:
    """The positions of the model's nodes that an earlier plugin would take if they were not fused.

    `ask_unfused` partitions the model without fusions. That loads it again, so it is called only if a plugin has
    declined a node that a rewrite made.
    """
    plugins = {rank for rank, active in enumerate(providers) if active.is_plugin}
    if not plugins:
        return []
    declined = {
        position: rank
        for position, rank in _ranks(fused, providers).items()
        if rank > min(plugins) and _is_rewritten(fused.origins[position])
    }
    if not declined:
        return []
    ranks = _ranks(ask_unfused(), providers)
    return [position for position, rank in ranks.items() if rank in plugins and rank < declined.get(position, 0)]


def _is_rewritten(origin: Origin) -> bool:
    return any(rewrite.fate in (Fate.FUSED, Fate.REWRITTEN) for rewrite in origin.rewrites)


def _ranks(records: Records, providers: Sequence[ActiveProvider]) -> dict[int, int]:
    """For each of the model's nodes that runs, by its position: the rank of the last provider to compute a part."""
    rank_of = {active.name: rank for rank, active in enumerate(providers)}

    def precedence(assignment: Assignment) -> tuple[bool, int]:
        return assignment.computes, rank_of[assignment.provider]

    ordered = sorted((assignment for assignment in records.assignments if not assignment.is_added), key=precedence)
    found = {origin: rank_of[assignment.provider] for assignment in ordered for origin in assignment.origins}
    return {position: found[origin] for position, origin in enumerate(records.origins) if origin in found}
