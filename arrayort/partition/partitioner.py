"""Assigns a graph and the bodies within it to providers, and records who took what and why."""

from collections.abc import Sequence
from typing import NamedTuple

from arrayort.eps.contract import Claim
from arrayort.eps.devices import OrtEpDevice
from arrayort.eps.registry import ActiveProvider
from arrayort.graph.exactness import mark_exact_results
from arrayort.graph.ir import Graph
from arrayort.ops.registry import Kind
from arrayort.partition.claiming import Claiming
from arrayort.partition.records import Assignment, Records, Transfer
from arrayort.partition.schedule import Copy, Placed, Schedule


class Partition(NamedTuple):
    schedule: Schedule
    records: Records


def partition(graph: Graph, providers: Sequence[ActiveProvider], *, is_trial: bool = False) -> Partition:
    """A trial only asks who would take what. It compiles nothing, so its schedule must not be run."""
    mark_exact_results(graph)
    records = Records(origins=graph.origins)
    schedule = _schedule(graph, providers, None, records, is_trial)
    records.inputs = {name: schedule.home(value) for name, value in graph.inputs.items()}
    records.outputs = {name: schedule.home(value) for name, value in graph.outputs.items()}
    return Partition(schedule, records)


def _schedule(
    graph: Graph, providers: Sequence[ActiveProvider], caller: OrtEpDevice | None, records: Records, is_trial: bool
) -> Schedule:
    claiming, placed, numbers = Claiming(graph, providers, is_trial), [], {}
    for claim in claiming.claims:
        active = claiming.provider_of[claim]
        device = claim.device or active.default_device
        bodies = {
            name: _schedule(body, providers, device, records, is_trial) for name, body in claim.nodes[0].bodies.items()
        }
        placed.append(Placed(claim, active.name, device, bodies, active.provider.is_fallback))
        numbers[claim] = _next_number(records)
        records.assignments += _assignments(claim, numbers[claim], claiming)
    schedule, following, transfers = Schedule(graph, placed, caller), _next_number(records), []
    for work in (task.work for task in reversed(schedule.tasks)):
        if not isinstance(work, Copy):
            following = numbers[work]
        elif work.target is not None:
            at_load = work.value.constant is not None
            transfers.append(Transfer(work.value.name, work.source, work.target, at_load, following))
    records.transfers += reversed(transfers)
    return schedule


def _next_number(records: Records) -> int:
    return records.assignments[-1].claim + 1 if records.assignments else 0


def _assignments(claim: Claim, number: int, claiming: Claiming) -> list[Assignment]:
    active = claiming.provider_of[claim]
    return [
        Assignment(
            name=node.name,
            op_type=node.op_type,
            origins=tuple(dict.fromkeys(node.origins)),
            provider=active.name,
            device=claim.device or next(iter(active.devices), None),
            note=claim.note_of(node),
            refusals=claiming.reasons[node],
            claim=number,
            layout=node.layout,
            is_added=node in claiming.added,
            is_shape_arithmetic=node in claiming.shape_arithmetic,
            computes=node.definition.kind not in (Kind.VIEW, Kind.SHAPE) and node not in claiming.shape_arithmetic,
            is_on_fallback=active.provider.is_fallback,
            is_defined=node.is_defined,
        )
        for node in claim.nodes
    ]
