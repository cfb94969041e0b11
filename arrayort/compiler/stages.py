"""The stages of a claim: regions, with NumPy between them wherever a definition turns out not to compile."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import TypeAlias

from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import OMITTED, Group, Operation, Role
from arrayort.compiler.session import Compiler
from arrayort.compiler.tracer import Stuck
from arrayort.compiler.untraceable import Untraceable

Stage: TypeAlias = Group | Operation  # An operation on its own runs on NumPy.


class Staging:
    """Builds a claim's groups, and cuts a group apart when one of its operations cannot be traced."""

    def __init__(
        self, compiler: Compiler, operations: Sequence[Operation], outputs: Sequence[int], exported: Collection[int]
    ) -> None:
        self.compiler, self.outputs, self._exported = compiler, outputs, exported
        self._readers = Counter([*outputs, *[slot for operation in operations for slot in operation.inputs]])

    def group(self, operations: Sequence[Operation]) -> Group:
        inside = Counter([slot for operation in operations for slot in operation.inputs])
        needed = {slot for operation in operations for slot in operation.outputs if self._readers[slot] > inside[slot]}
        return Group(operations, needed, self._exported, self.compiler.number)

    def cut(self, stuck: Stuck) -> list[Stage] | None:
        """The stages that replace a stuck group.

        None if NumPy cannot run the operation, as its weight has been dropped.
        """
        operations = stuck.group.operations
        if stuck.operation is None and len(operations) > 1:
            return [self.group([operation]) for operation in operations]
        at = next(at for at, operation in enumerate(operations) if operation is (stuck.operation or operations[0]))
        if any(held.weight and held.weight.array is None for held in operations[at].arguments):
            return None
        before, after = ([self.group(part)] if part else [] for part in (operations[:at], operations[at + 1 :]))
        return [*before, operations[at], *after]

    def joined(self, stages: Sequence[Stage]) -> Iterator[Script | Operation]:
        """Joins neighbouring groups into regions. A group that needs a computed result by value starts a new region."""
        groups: list[Group] = []
        computed: set[int] = set()
        for stage in stages:
            is_group = isinstance(stage, Group)
            if groups and (not is_group or any(x.role is Role.VALUE and x.slot in computed for x in stage.arguments)):
                yield self._script(groups)
                groups, computed = [], set()
            if isinstance(stage, Group):
                groups.append(stage)
                computed.update(() if stage.is_static else stage.outputs)
            else:
                yield stage
        if groups:
            yield self._script(groups)

    def _script(self, groups: Sequence[Group]) -> Script:
        inside = Counter([slot for group in groups for operation in group.operations for slot in operation.inputs])
        written = dict.fromkeys([slot for group in groups for slot in group.outputs])
        read = dict.fromkeys([slot for group in groups for slot in group.inputs if slot not in written])
        outputs = [slot for slot in written if self._readers[slot] > inside[slot]]
        return Script(groups, [slot for slot in read if slot != OMITTED], outputs)

    def explain_cut(self, stages: Sequence[Stage], stuck: Stuck) -> None:
        """Notes, for `explain()`, why a cut has left an operation uncompiled."""
        cause = stuck.cause
        reason = str(cause) if isinstance(cause, Untraceable) else f"tracing it raised {type(cause).__name__}: {cause}"
        for stage in stages:
            if not isinstance(stage, Group):
                stage.note.kernel, stage.note.reason = self.compiler.fallback, reason
