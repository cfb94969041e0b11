"""The way from a loaded model to a plan that can run. `build_executable` lists the stages."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from arrayort.eps.registry import ActiveProvider
from arrayort.graph.ir import Graph
from arrayort.optimize import optimize
from arrayort.optimize.counted_slices import COUNTED_SLICES
from arrayort.optimize.extras import Extras
from arrayort.optimize.integers import INTEGER_ARITHMETIC
from arrayort.optimize.widening import WIDENING
from arrayort.partition.partitioner import partition
from arrayort.partition.records import Assignment, Records
from arrayort.runtime.executable import Executable, Scope, within
from arrayort.runtime.fusions import hidden_nodes

_LEVEL_WITHOUT_FUSIONS = 1
# These run only for a provider that wants them: a device may have float16 arithmetic and its own quantised kernels.
_REWRITES_ON_REQUEST = (INTEGER_ARITHMETIC, WIDENING, COUNTED_SLICES)


class Settings(NamedTuple):
    """What a session's options mean for the stages."""

    level: int  # The optimiser's.
    disabled: Collection[str]  # Names of the optimiser's passes and rules.
    extras: Extras
    folding_scope: Scope  # Entered while the optimiser computes constants.


def build_executable(
    graph: Graph,
    reload: Callable[[], Graph],
    providers: Sequence[ActiveProvider],
    settings: Settings,
    approve: Callable[[Sequence[Assignment]], None] | None = None,
) -> Executable:
    """Uses `graph` up. `reload` gives the same graph afresh, and `approve` may raise to refuse the assignments."""
    # 1. Rewrite the graph: fold constants, simplify and fuse.
    _optimize(graph, providers, settings)

    # 2. Offer its nodes to the providers, convert layouts, and add the copies between memories.
    placed = partition(graph, providers)

    # 3. If a fusion hides a node from a plugin that would take it, repeat both stages with that node left unfused.
    ask_unfused = partial(_unfused_records, reload, providers, settings)
    if settings.level > _LEVEL_WITHOUT_FUSIONS and (hidden := hidden_nodes(placed.records, ask_unfused, providers)):
        graph.dismantle()
        graph = reload()
        _optimize(graph, providers, settings, unfused=hidden)
        placed = partition(graph, providers)

    # 4. Let the caller refuse, before any weight is packed or uploaded.
    if approve is not None:
        approve(placed.records.assignments)

    # 5. Compile each claim, and number the values: that is the plan.
    executable = Executable(placed, providers)
    executable.compile(placed.schedule)
    return executable


def _optimize(
    graph: Graph, providers: Sequence[ActiveProvider], settings: Settings, unfused: Collection[int] = ()
) -> None:
    """The first provider chooses among the rewrites. `unfused` has positions among the model's nodes."""
    first = providers[0].provider
    unasked = [name for name in _REWRITES_ON_REQUEST if name not in first.wanted_rewrites]
    disabled = [*settings.disabled, *first.unwanted_rewrites, *unasked]
    spared = {graph.origins[position] for position in unfused}
    # Constants are folded on NumPy, which the fallback provider's scope holds to the session's threads.
    scopes = [active.provider.run_scope for active in providers if active.provider.is_fallback]
    extras = settings.extras._replace(enabled=settings.extras.enabled.union(first.wanted_rewrites))
    run = partial(optimize, graph, settings.level, disabled, spared=spared, extras=extras)
    within([*scopes, settings.folding_scope], run)


def _unfused_records(reload: Callable[[], Graph], providers: Sequence[ActiveProvider], settings: Settings) -> Records:
    graph = reload()
    _optimize(graph, providers, settings._replace(level=_LEVEL_WITHOUT_FUSIONS))
    records = partition(graph, providers, is_trial=True).records
    graph.dismantle()
    return records
