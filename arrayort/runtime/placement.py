"""Optimises and partitions a model so that no fusion hides a node from a plugin that would take it.

A plugin may have a kernel for the fused operator, or only for some of its parts, and only asking about both tells.
"""

from collections.abc import Callable, Collection, Sequence

from arrayort.eps.devices import CPU
from arrayort.eps.registry import BUILT_IN, ActiveProvider
from arrayort.graph.ir import Graph
from arrayort.graph.provenance import Fate, Origin
from arrayort.optimize import optimize
from arrayort.optimize.extras import Extras
from arrayort.optimize.integers import INTEGER_ARITHMETIC
from arrayort.optimize.widening import WIDENING
from arrayort.partition.records import Assignment, Records
from arrayort.runtime.executable import Executable

_WITHOUT_FUSIONS = 1  # The optimiser's level.


def placed(
    graph: Graph,
    reload: Callable[[], Graph],
    providers: Sequence[ActiveProvider],
    level: int,
    disabled: Collection[str],
    extras: Extras,
) -> Executable:
    """`reload` gives the graph afresh. It is needed only if a plugin declines what a fusion made."""
    # Another device may have float16 arithmetic, and its own way with quantised operators.
    if providers[0].name != CPU:
        disabled = [*disabled, INTEGER_ARITHMETIC, WIDENING]

    def attempt(fresh: Graph, level: int, spared: Collection[int] = ()) -> Executable:
        optimize(fresh, level, disabled, spared={fresh.origins[position] for position in spared}, extras=extras)
        return Executable(fresh, providers)

    fused = attempt(graph, level)
    plugins = {rank for rank, active in enumerate(providers) if active.name not in BUILT_IN}
    if not plugins or level <= _WITHOUT_FUSIONS:
        return fused
    declined = {
        position: rank
        for position, rank in _ranks(fused.records, providers).items()
        if rank > min(plugins) and _is_rewritten(fused.records.origins[position])
    }
    if not declined:
        return fused
    apart = attempt(reload(), _WITHOUT_FUSIONS)
    apart.discard()
    ranks = _ranks(apart.records, providers)
    wanted = [position for position, rank in ranks.items() if rank in plugins and rank < declined.get(position, 0)]
    if not wanted:
        return fused
    fused.discard()
    return attempt(reload(), level, wanted)


def _is_rewritten(origin: Origin) -> bool:
    return any(rewrite.fate in (Fate.FUSED, Fate.REWRITTEN) for rewrite in origin.rewrites)


def _ranks(records: Records, providers: Sequence[ActiveProvider]) -> dict[int, int]:
    """By the position of each of the model's nodes that runs: the last provider that computes a part of it."""
    rank_of = {active.name: rank for rank, active in enumerate(providers)}

    def precedence(assignment: Assignment) -> tuple[bool, int]:
        return assignment.computes, rank_of[assignment.provider]

    ordered = sorted((assignment for assignment in records.assignments if not assignment.is_added), key=precedence)
    found = {origin: rank_of[assignment.provider] for assignment in ordered for origin in assignment.origins}
    return {position: found[origin] for position, origin in enumerate(records.origins) if origin in found}
