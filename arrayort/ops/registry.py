"""Operator definitions by domain, name and opset.

A definition is a function `(xp, *inputs, **attributes)` whose signature is its schema. It returns an array, or a tuple
for several outputs. It never writes to an input, and may return an input or a view of one.

A string tensor is an object array of str, a sequence a list, a map a dict, and an optional its content or None.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from arrayort.array.protocol import ArrayModule, DType
from arrayort.limits import check_size
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.traits import Trait

Kernel: TypeAlias = Callable[..., Sequence[Any]]
Dimension: TypeAlias = int | str | None
PartialShape: TypeAlias = tuple[Dimension, ...] | None
F = TypeVar("F", bound=Callable[..., Any])

# The domain of operators that only fusions create.
FUSED_DOMAIN = "arrayort"
# Before this opset, broadcasting and many attributes had other meanings, which only the definitions know.
MODERN_OPSET = 7

_NON_TENSORS = (list, dict, type(None))


class Type(NamedTuple):
    """What is known of a tensor at load. None stands for the unknown, and a name for a size known only at run time."""

    dtype: DType | None
    shape: PartialShape = None


Inference: TypeAlias = Callable[[list[Any], Mapping[str, Any]], Sequence[Type]]
Preparation: TypeAlias = Callable[..., Mapping[str, Any]]


class Kind(Enum):
    """What optimisers and providers may assume of a definition."""

    GENERAL = auto()
    # One output, whose elements depend only on the matching elements of the broadcast inputs. The definition looks at
    # dtypes and attributes but never at shapes or values, so it can be recorded as an expression.
    ELEMENTWISE = auto()
    # Only rearranges its first input, through `reshape`, `transpose`, basic slices and `xp.broadcast_to`.
    VIEW = auto()
    # Reads the shape of its input and none of its values.
    SHAPE = auto()
    # Gives new values on each call: never folded, merged or cached.
    RANDOM = auto()


@dataclass(frozen=True)
class Definition:
    function: Callable[..., Any]
    since: int
    kind: Kind
    host_inputs: frozenset[int]  # Positions of the inputs that the function takes as Python values.
    keywords: frozenset[str]
    host_only: bool
    prepare: Preparation | None
    infer: Inference | None
    is_custom: bool = False  # A user's, which is trusted less.
    read_inputs: frozenset[int] = frozenset()
    weights: tuple[int, ...] = ()
    is_light: bool = False
    varies: bool = False
    appends: tuple[tuple[int, int], ...] = ()

    @property
    def valued_inputs(self) -> frozenset[int]:
        """The positions of the inputs whose values the function reads in Python."""
        return self.host_inputs | self.read_inputs

    def unknown_attributes(self, names: Iterable[str]) -> list[str]:
        """Those of `names` that this definition does not take."""
        known, takes_any = _keywords(self.prepare or self.function)
        return [] if takes_any else sorted(set(names) - (self.keywords if self.is_custom else known))

    def with_attributes(self, attributes: Mapping[str, Any], output_count: int) -> Callable[..., Any]:
        """The function of `(xp, *inputs)` for one node."""
        if self.prepare is not None:
            attributes = self.prepare(**attributes)
        if "output_count" in self.keywords:
            return partial(self.function, **attributes, output_count=output_count)
        return partial(self.function, **attributes)

    def unbound(self, attributes: Mapping[str, Any], output_count: int) -> Kernel:
        """A function from `xp`, one node's inputs (None where omitted) and its bodies as keywords, to its outputs."""
        function = self.with_attributes(attributes, output_count)
        host_inputs, broadcasts = self.host_inputs, self.kind is Kind.ELEMENTWISE

        def kernel(xp: ArrayModule, *inputs: Any, **bodies: Any) -> Sequence[Any]:
            if host_inputs:
                inputs = tuple(
                    x.tolist() if position in host_inputs and x is not None else x for position, x in enumerate(inputs)
                )
            if broadcasts and len(inputs) > 1:
                shapes = [x.shape for x in inputs if x is not None]
                if (shape := broadcast_shapes(*shapes)) not in shapes:
                    check_size(shape, max(x.dtype.itemsize for x in inputs if x is not None))
            result = function(xp, *inputs, **bodies)
            # NumPy gives scalars, not arrays, for results of rank 0.
            if isinstance(result, tuple):
                return [y if isinstance(y, _NON_TENSORS) else xp.asarray(y) for y in result]
            return (result if isinstance(result, _NON_TENSORS) else xp.asarray(result),)

        return kernel


_DEFINITIONS: dict[tuple[str, str], dict[int, Definition]] = {}
_TRAITS: dict[tuple[str, str], Trait] = {}


def op(
    op_type: str,
    *,
    since: int,
    domain: str = "",
    kind: Kind = Kind.GENERAL,
    host: Sequence[str] = (),
    host_only: bool = False,
    prepare: Preparation | None = None,
    infer: Inference | None = None,
    reads: Sequence[str] = (),
    weights: Sequence[int] = (),
    light: bool = False,
    varies: bool = False,
    appends: Sequence[tuple[int, int]] = (),
    traits: Trait = Trait.NONE,
) -> Callable[[F], F]:
    """Register a definition from opset `since` until the next one.

    `host` names the inputs that it takes as Python values (`array.tolist()`), such as shapes and axes. A keyword
    `output_count` receives the number of outputs that the node has.

    `host_only` marks a definition that needs NumPy on the host. `prepare(**attributes)` runs at load, and gives the
    keywords that the definition gets instead. `infer(inputs, attributes)` gives a `Type` for each possible output from
    a `Type` for each input (None where omitted), for operators of which onnx infers nothing or something untrue.

    The rest is advice to the compiler. `reads` names inputs that arrive as arrays, but whose values the function reads.
    `weights` has the positions of inputs that it only hands to an override, in the same way for all shapes, so that
    the originals can be dropped once they are prepared. A `light` operator joins its neighbours' kernels, as
    elementwise ones do. The host inputs of one that `varies` often change between runs, as a Loop's counter does.

    `appends` pairs the positions of an input and of the output that extends it. See `arrayort.array.overwriting`.

    `traits` are facts about every version of the operator. See `arrayort.ops.traits`.
    """

    def register(function: F) -> F:
        inputs = list(_parameters(function))[1:]
        if since in _DEFINITIONS.get((domain, op_type), {}):
            raise ValueError(f"{op_type} is already defined for opset {since}")
        host_inputs, keywords = frozenset(map(inputs.index, host)), _keywords(function)[0]
        advice = frozenset(map(inputs.index, reads)), tuple(weights), light, varies, tuple(appends)
        definition = Definition(function, since, kind, host_inputs, keywords, host_only, prepare, infer, False, *advice)
        define(domain, op_type, definition)
        _TRAITS[domain, op_type] = traits_of(domain, op_type) | traits
        return function

    return register


def define(domain: str, op_type: str, definition: Definition) -> None:
    """Replaces any that starts at the same opset."""
    _DEFINITIONS[domain, op_type] = {**_DEFINITIONS.get((domain, op_type), {}), definition.since: definition}


def traits_of(domain: str, op_type: str) -> Trait:
    """Of an operator that has been registered."""
    return _TRAITS.get((domain, op_type), Trait.NONE)


def versions_of(domain: str, op_type: str) -> Mapping[int, Definition]:
    _register_other_domains()
    return _DEFINITIONS.get((domain, op_type), {})


@cache
def _register_other_domains() -> None:
    """Most models need none of these, and importing them takes as long as loading a small model."""
    for name in ("contrib", "ml"):
        package = importlib.import_module(f"arrayort.ops.{name}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


@cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


@cache
def _keywords(function: Callable[..., Any]) -> tuple[frozenset[str], bool]:
    """The names that `function` takes as attributes, and whether it takes any other too."""
    parameters = _parameters(function).values()
    # Only a definition, whose first parameter is the array module, has inputs.
    has_inputs = any(p.name == "xp" for p in parameters)
    names = frozenset(p.name for p in parameters if p.kind is p.KEYWORD_ONLY or not has_inputs)
    return names, any(p.kind is p.VAR_KEYWORD for p in parameters)


def find(domain: str, op_type: str, opset: int) -> Definition | None:
    """The newest definition that is not above `opset`."""
    return _newest(_DEFINITIONS.get((domain, op_type), {}), opset) or _newest(versions_of(domain, op_type), opset)


def _newest(versions: Mapping[int, Definition], opset: int) -> Definition | None:
    return versions.get(max((since for since in versions if since <= opset), default=0))


def registered() -> dict[tuple[str, str], list[int]]:
    """The opsets at which each (domain, operator) has a definition."""
    _register_other_domains()
    return {key: sorted(versions) for key, versions in sorted(_DEFINITIONS.items())}
