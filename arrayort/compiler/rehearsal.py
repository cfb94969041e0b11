"""Traces a claim's groups at load, on guessed sizes. No kernel of theirs is compiled or run.

The rehearsal prepares the weights, so that their originals can be freed, and finds most definitions that do not
compile. Whatever a wrong guess hides is done in the first run instead.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from arrayort.compiler.blueprint import constant_facts
from arrayort.compiler.fragment import Facts
from arrayort.compiler.operations import OMITTED, Argument, Group, Role
from arrayort.compiler.stages import Stage, Staging
from arrayort.compiler.tensor import Form, dense_strides
from arrayort.compiler.tracer import Stuck, Tracer
from arrayort.compiler.untraceable import Untraceable
from arrayort.errors import ERRORS
from arrayort.limits import check_size, tensors_limited_to
from arrayort.ops.registry import Type

_GUESSED_SIZE = 32  # Enough for the strides of most image models. The first axis is taken for a batch of 1.
_MOST_BYTES = 64 << 20
# A definition raises these errors when it needs something that lazy arrays lack. Other errors may come from a wrong
# guess.
_CERTAIN_CAUSES = (Untraceable, AttributeError, TypeError)


class _Unknown(Exception):
    pass


def rehearsed(stages: Sequence[Stage], staging: Staging, types: Mapping[int, Type]) -> list[Stage]:
    """`types` has what load knows of each slot. Returns the stages, cut around what does not compile."""
    tracer, known = Tracer(staging.compiler, uses_templates=False), dict[int, Facts]()
    pending, done = list(reversed(stages)), []

    def facts_of(argument: Argument, size: int) -> Facts | None:
        if argument.weight is not None:
            return constant_facts(argument)
        if argument.slot == OMITTED:
            return None
        facts = known.get(argument.slot) or _guessed(types[argument.slot], size)
        if argument.role is Role.VALUE and facts.array is None:
            check_size(facts.form.shape, facts.form.dtype.itemsize)
            return Facts.of(np.ones(facts.form.shape, facts.form.dtype))
        return facts

    def rehearse(group: Group) -> None:
        """Tries the usual guess, then each size of the first weight, which an unknown size often has to match."""
        weights = [weight for weight in group.weights if weight and weight.is_droppable]
        for size in dict.fromkeys([_GUESSED_SIZE, *[size for weight in weights[:1] for size in weight.form.shape]]):
            with suppress(_Unknown, *ERRORS):
                fragment = tracer.fragment(group, [facts_of(argument, size) for argument in group.arguments])
                tracer.adopt(group, fragment)
                known.update(zip(group.outputs, fragment.results, strict=False))
                return

    with tensors_limited_to(_MOST_BYTES), np.errstate(all="ignore"):
        while pending:
            done.append(stage := pending.pop())
            if not (isinstance(stage, Group) and all(operation.may_be_rehearsed for operation in stage.operations)):
                continue
            try:
                rehearse(stage)
            except Stuck as stuck:
                if isinstance(stuck.cause, _CERTAIN_CAUSES) and (parts := staging.cut(stuck)):
                    staging.explain_cut(parts, stuck)
                    done.pop()
                    pending += reversed(parts)
    return done


def _guessed(known: Type, size: int) -> Facts:
    if known.dtype is None or known.shape is None:
        raise _Unknown
    shape = tuple([n if isinstance(n, int) else size if axis else 1 for axis, n in enumerate(known.shape)])
    return Facts(Form(known.dtype, shape, dense_strides(shape)))
