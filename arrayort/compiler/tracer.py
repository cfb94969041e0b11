"""Runs a group's definitions on lazy arrays, once for each distinct call."""

from collections.abc import Hashable, Sequence
from math import inf
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.fragment import Facts, Fragment, Summary, content_key
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.operations import Group, Operation, Role
from arrayort.compiler.session import Compiler
from arrayort.compiler.symbols import repeated
from arrayort.compiler.templates import fragment_of
from arrayort.compiler.tensor import Buffer, Tensor
from arrayort.compiler.terms import Known, Leaf
from arrayort.compiler.trace import Trace
from arrayort.compiler.untraceable import check_dtype
from arrayort.compiler.weights import Use, WeightUses
from arrayort.errors import ERRORS, attributed

_REFUSALS: tuple[type[Exception], ...] = (*ERRORS, MemoryError)
_MOST_STATIC_ELEMENTS = 256
_STRUCTURE_BYTES_PER_WORD = 80


class Stuck(Exception):
    """A trace failed for a cause other than bad input, so NumPy may still be able to run the group."""

    def __init__(self, group: Group, operation: Operation | None, cause: Exception) -> None:
        """`operation` is None if the trace failed only while the group's results were stored."""
        self.group, self.operation, self.cause = group, operation, cause


class Tracer:
    """Makes the fragments of one recording.

    Also uses the session's cache, as many fragments outlast a change of shape.
    """

    def __init__(self, compiler: Compiler, *, uses_templates: bool = True) -> None:
        self.compiler, self._uses_templates = compiler, uses_templates
        self._address_of = repeated(compiler.address_of)
        self._fragments: dict[Hashable, Fragment] = {}
        self._tables: dict[Hashable, Array] = {}

    def fragment(self, group: Group, arguments: Sequence[Facts | None]) -> Fragment:
        """The group's fragment for these arguments. Equal groups with equal arguments get the same object."""
        most = _MOST_STATIC_ELEMENTS if group.is_static else inf
        key: Hashable = (
            group.signature,
            *[
                x
                and (
                    content_key(x.array, most_elements=most) if held.role is Role.VALUE else (x.form, x.is_overwritable)
                )
                for x, held in zip(arguments, group.arguments, strict=True)
            ],
        )
        while fragment := self._fragments.get(key) or self.compiler.cache.get(key):
            self._fragments[key] = fragment
            for use, answer in fragment.structure.answers:
                if (own := self.compiler.weights.answer(use, group.weights)) != answer:
                    key = key, use, own
                    break
            else:
                return fragment
        fragment = self._fragments[key] = (self._evaluated if group.is_static else self._made)(group, arguments)
        if not group.is_static:
            extra_bytes = _STRUCTURE_BYTES_PER_WORD * fragment.structure.length
            self.compiler.cache.keep(key, fragment, fragment.constants, extra_bytes)
        return fragment

    def adopt(self, group: Group, fragment: Fragment) -> dict[int, Array]:
        """Prepares this group's weights for a shared fragment.

        Returns them by the index of the fragment's own buffer.
        """
        prepared = {
            at: self.compiler.weights.prepared(buffer, group.weights)
            for at, buffer in enumerate(fragment.structure.buffers)
            if isinstance(buffer, Use)
        }
        for at in fragment.replaced_arguments if prepared else ():
            if (weight := group.weights[at]) and weight.is_droppable:
                weight.array = None
        for operation in group.operations:
            is_view = operation.is_view and not group.is_static
            operation.note.kernel = f"{self.compiler.name} {'view' if is_view else fragment.summary.kernel}"
        return prepared

    def _made(self, group: Group, arguments: Sequence[Facts | None]) -> Fragment:
        if self._uses_templates and not group.is_custom:
            return fragment_of(group, arguments, self._tables, self.compiler.cache, self._traced)
        return self._traced(group, arguments, self._tables)

    def _evaluated(self, group: Group, arguments: Sequence[Facts | None]) -> Fragment:
        given = [
            x and (x.array if held.role is Role.VALUE else Tensor(None, Buffer(), *x.form))
            for x, held in zip(arguments, group.arguments, strict=True)
        ]
        results = group.lead.on_numpy(*[given[at] for at in group.wiring[0]])
        for result in results:
            result.setflags(write=False)  # Every later run gets this same array.
        return Fragment.known(len(given), results, self.compiler.address_of)

    def _traced(self, group: Group, arguments: Sequence[Facts | None], tables: dict[Hashable, Array]) -> Fragment:
        trace, uses = Trace(self.compiler.recorder(tables)), WeightUses(self.compiler.weights, group.weights)
        xp, operation, shapes = LazyModule(trace, self.compiler.overrides, uses), None, []
        try:
            values: list[Any] = [x and _argument(xp, group, at, x) for at, x in enumerate(arguments)]
            for operation, wiring in zip(group.operations, group.wiring, strict=True):
                inputs = [_input(xp, values[at], place in operation.host_inputs) for place, at in enumerate(wiring)]
                xp.must_be_exact = operation.must_be_exact
                outputs = operation.kernel(xp, *inputs)[: len(operation.outputs)]
                values += outputs
                trace.recorder.operation += 1
                if operation is group.lead:
                    shapes = [[None if x is None else x.shape for x in side] for side in (inputs, outputs)]
            operation = None
            terms = [values[at].term for at in group.output_places]
            for term in terms:
                term.readers += 1
            results = [trace.stored(term, in_c_order) for term, in_c_order in zip(terms, group.in_c_order, strict=True)]
        except _REFUSALS as error:
            raise attributed(error, (operation or group.lead).label) from error
        except Exception as error:
            raise Stuck(group, operation, error) from error
        summary = Summary(trace.main_kernel(), *shapes)
        fragment = Fragment(trace.recorder, len(arguments), results, uses.answers, summary, self._address_of)
        trace.close()
        return fragment


def _argument(xp: LazyModule, group: Group, number: int, facts: Facts) -> Any:
    """What a definition gets for an argument: a NumPy array if it is taken by value, and else a lazy array."""
    held = group.arguments[number]
    if held.role is Role.VALUE:
        return facts.array
    check_dtype(facts.form.dtype)
    tensor = Tensor(xp.recorder, Buffer(argument=number, is_overwritable=facts.is_overwritable), *facts.form)
    return LazyArray(xp, Leaf(tensor, Known.WHEN_RUN if held.weight is None else Known.AT_LOAD))


def _input(xp: LazyModule, value: Any, is_on_host: bool) -> Any:
    return LazyArray(xp, xp.trace.constant(value)) if isinstance(value, np.ndarray) and not is_on_host else value
