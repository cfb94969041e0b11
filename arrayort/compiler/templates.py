"""Templates: functions that give a group's fragment for new sizes without a trace.

A group that keeps meeting new sizes is traced once more, with symbols for the numbers that have changed. The listing of
that trace is the template. Where one of its guards fails, the group is traced in the ordinary way.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.cache import Cache
from arrayort.compiler.fragment import Facts, Fragment, Structure
from arrayort.compiler.listing import Listing
from arrayort.compiler.operations import Group, Role
from arrayort.compiler.symbols import Parameter, Symbol, SymbolicArray, expression_of, replaced, symbolic_trace
from arrayort.compiler.tensor import Form
from arrayort.limits import tensor_limit

Arguments: TypeAlias = Sequence[Facts | None]
Tables: TypeAlias = dict[Hashable, Array]
Tracing: TypeAlias = Callable[[Group, Arguments, Any], Fragment]  # The last argument stands for the tables.

# Making a template costs as much as several traces. A group gets a few attempts free, and one more for every few times
# that a template has fitted.
_TRACES_BEFORE_FIRST = 2
_FREE_ATTEMPTS, _HITS_PER_ATTEMPT = 3, 6
_MOST_TEMPLATES = 12
_MOST_LISTED = 64
_BYTES_PER_LINE, _BYTES_PER_NUMBER = 100, 50


class _Sizes(NamedTuple):
    """The parameters of a template's function. The listing refers to them by these names."""

    numbers: Sequence[Hashable]
    arguments: Arguments
    tables: Tables


class _Template(NamedTuple):
    function: Callable[..., Any]
    structure: Structure
    arrays: Sequence[Array]  # The constants that the function holds.
    nbytes: int

    def fragment(self, sizes: _Sizes) -> Fragment | None:
        try:
            with np.errstate(all="ignore"):
                parts = self.function(*sizes)
            return parts and Fragment.from_parts(self.structure, *parts)
        except Exception:  # The ordinary trace will raise the same error, and name the node.
            return None


class _History:
    """One group's past sizes and templates. Threads may race on a history, which at worst wastes a trace."""

    def __init__(self, numbers: Sequence[Hashable], first_stride: int) -> None:
        self.first_stride = first_stride
        self.numbers = numbers  # The sizes, offsets and strides of the latest trace.
        self.varying: frozenset[int] = frozenset()  # The positions in `numbers` that have changed so far.
        self.templates: list[_Template] = []  # The template that fitted last comes first.
        self.traces = self.attempts = self.hits = 0

    def add_trace(self, numbers: Sequence[Hashable]) -> bool:
        """Notes an ordinary trace. Returns whether making a template is now worth trying."""
        changed = {at for at, (old, new) in enumerate(zip(self.numbers, numbers, strict=True)) if old != new}
        is_resized = any(at < self.first_stride for at in changed)  # Strides alone take few distinct values.
        self.numbers, self.traces = numbers, self.traces + is_resized
        if not is_resized or self.traces < _TRACES_BEFORE_FIRST:
            return False
        self.varying |= changed
        if self.attempts >= _FREE_ATTEMPTS + self.hits // _HITS_PER_ATTEMPT:
            return False
        self.attempts += 1
        return True


def _is_listed(array: Array) -> bool:
    return array.dtype.kind in "iu" and array.ndim < 2 and array.size <= _MOST_LISTED


def _described(group: Group, arguments: Arguments) -> tuple[Hashable, list[Hashable], int]:
    """Returns the key of the group's history, the numbers that may vary under that key, and the first stride's index.

    An array that is too large or not of integers counts as a single number.
    """
    key: list[Hashable] = [group, tensor_limit()]
    numbers: list[Hashable] = []
    all_strides: list[int] = []
    for facts, held in zip(arguments, group.arguments, strict=True):
        if facts is None or held.weight is not None:
            continue
        dtype, shape, strides, offset = facts.form
        if held.role is Role.FORM:
            key += dtype, len(shape), facts.is_overwritable
            numbers += (*shape, offset)
            all_strides += strides
        elif _is_listed(array := np.asarray(facts.array)):
            key += dtype, shape
            numbers += array.ravel().tolist()
        else:
            key += dtype, None
            numbers.append((shape, array.tobytes()))
    return tuple(key), [*numbers, *all_strides], len(numbers)


def _symbolic(listing: Listing, group: Group, sizes: _Sizes, history: _History) -> Arguments:
    """The arguments, with symbols for the numbers that vary. Guards require the other numbers to stay the same."""
    stand_ins: list[Any] = list(sizes.numbers)
    varying = history.varying
    for at, number in enumerate(sizes.numbers):
        if at not in varying:
            listing.guard(f"numbers[{at}]=={listing.constant(number)}")
        elif isinstance(number, int):
            stand_ins[at] = Symbol(listing, listing.assign(f"numbers[{at}]"), number)
    arguments, start, strides = list(sizes.arguments), 0, iter(stand_ins[history.first_stride :])
    for at, (facts, held) in enumerate(zip(sizes.arguments, group.arguments, strict=True)):
        if facts is None or held.weight is not None:
            continue
        rank, array = len(facts.form.shape), np.asarray(facts.array)
        stop = start + (rank + 1 if held.role is Role.FORM else array.size if _is_listed(array) else 1)
        own = stand_ins[start:stop]
        if held.role is Role.FORM:
            form = Form(facts.form.dtype, tuple(own[:-1]), tuple(islice(strides, rank)), own[-1])
            arguments[at] = Facts(form, None, facts.is_overwritable)
        elif not varying.isdisjoint(range(start, stop)):
            name = listing.assign(f"arguments[{at}].array")
            stand_in: Any = SymbolicArray(listing, name, array, own if _is_listed(array) else None)
            arguments[at] = Facts(facts.form, stand_in)
        start = stop
    return arguments


def _hides_nothing(refusal: Any) -> bool:
    """Whether a refusal is free of closures. A closure could hold symbols, which a template cannot replace."""
    if isinstance(refusal, partial):
        return not refusal.keywords and all(map(_hides_nothing, (refusal.func, *refusal.args)))
    return not getattr(refusal, "__closure__", None)


def _arrays_in(value: Any) -> list[Array]:
    if isinstance(value, list | tuple):
        return [array for member in value for array in _arrays_in(member)]
    return [value] if isinstance(value, np.ndarray) else []


def _made(group: Group, sizes: _Sizes, history: _History, trace: Tracing, traced: Fragment) -> _Template:
    """Makes a template by a symbolic trace. `traced` is the fragment of the ordinary trace for the same sizes."""
    with symbolic_trace() as listing:
        made = trace(group, _symbolic(listing, group, sizes, history), Parameter("tables", sizes.tables))
        words, refusals = made.bare_words, [(position, *refusal) for position, refusal in made.refusals.items()]
        for position, address in made.kernels:
            words[position] = replaced(address, Symbol.pinned)()
        if made.structure != traced.structure or not all(_hides_nothing(each[-1]) for each in refusals):
            raise ValueError("the symbolic trace cannot stand for the ordinary one")
        parts = words, made.constants, made.numbers, made.results, made.scratch_bytes, made.most_tasks, refusals
        function = listing.function(_Sizes._fields, expression_of(listing, (*parts, made.summary)))
    nbytes = _bytes_of(sizes.numbers) + _BYTES_PER_LINE * (len(listing) + len(words))
    return _Template(function, traced.structure, _arrays_in(list(listing.bound.values())), nbytes)


def _bytes_of(numbers: Sequence[Hashable]) -> int:
    return sum([_BYTES_PER_NUMBER + (len(number[1]) if isinstance(number, tuple) else 0) for number in numbers])


def fragment_of(group: Group, arguments: Arguments, tables: Tables, cache: Cache, trace: Tracing) -> Fragment:
    """The group's fragment: from a template if one fits, and else from `trace`."""
    key, numbers, first_stride = _described(group, arguments)
    sizes, history = _Sizes(numbers, arguments, tables), cache.get(key) or _History(numbers, first_stride)
    for template in (templates := history.templates):
        if fragment := template.fragment(sizes):
            history.hits += 1
            if template is not templates[0]:
                history.templates = [template, *[other for other in templates if other is not template]]
            return fragment
    traced = trace(group, arguments, tables)
    if history.add_trace(numbers):
        try:
            template = _made(group, sizes, history, trace, traced)
        except Exception:  # The group does something that symbols cannot follow, and is likely to do so again.
            history.attempts += 1
        else:
            if (fragment := template.fragment(sizes)) and fragment.equals(traced):
                templates = history.templates = [template, *templates][:_MOST_TEMPLATES]
    arrays = [array for template in templates for array in template.arrays]
    cache.keep(key, history, arrays, _bytes_of(numbers) + sum([each.nbytes for each in templates]), lasts=True)
    return traced
