"""Operators that users define."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NoReturn

from onnx import defs

from arrayort.array.host import NumPyModule
from arrayort.errors import Fail
from arrayort.ops.registry import FUSED_DOMAIN, Definition, F, Inference, Kernel, Kind, Type, define, versions_of


def _undefined(xp: Any, *inputs: Any, **attributes: Any) -> NoReturn:
    raise Fail("arrayort has no definition of this operator")


# Stands in for an operator that only a plugin has. Nothing is known of it, so it is treated as random: never folded.
UNDEFINED = Definition(_undefined, 1, Kind.RANDOM, frozenset(), frozenset(), True, None, None, True)


def custom_op(
    op_type: str,
    *,
    domain: str,
    since: int = 1,
    elementwise: bool = False,
    random: bool = False,
    host: Sequence[str] = (),
    host_only: bool = False,
    infer: Inference | None = None,
) -> Callable[[F], F]:
    """Registers `function(xp, *inputs, **attributes)` for sessions that are created afterwards, on every provider.

    It returns an array, or a tuple for several outputs. docs/custom-operators.md explains the keywords.
    """
    if not (isinstance(op_type, str) and isinstance(domain, str)):
        raise TypeError(f"write @custom_op('Name', domain='com.example'); got {op_type!r} and {domain!r}")
    domain = "" if domain == "ai.onnx" else domain
    is_built_in = any(not definition.is_custom for definition in versions_of(domain, op_type).values())
    if is_built_in or domain == FUSED_DOMAIN or defs.has(op_type, domain):
        raise ValueError(f"{op_type} of the domain '{domain or 'ai.onnx'}' is reserved; use a domain of your own")
    if not isinstance(since, int) or since < 1:
        raise ValueError(f"since must be an opset of 1 or more, not {since!r}")
    if elementwise and (random or host or host_only):
        raise ValueError("an elementwise operator cannot be random, host_only, or take inputs on the host")
    kind = Kind.ELEMENTWISE if elementwise else Kind.RANDOM if random else Kind.GENERAL

    def register(function: F) -> F:
        parameters = inspect.signature(function).parameters
        if next(iter(parameters), None) != "xp":
            raise TypeError(f"the first parameter of {op_type}'s function must be `xp`, the array module")
        inputs = [name for name, parameter in parameters.items() if parameter.kind is not parameter.KEYWORD_ONLY][1:]
        if isinstance(host, str) or not set(host) <= set(inputs):
            raise ValueError(f"host must be a list of some of the inputs {inputs}, not {host!r}")
        on_host, keywords = frozenset(map(inputs.index, host)), frozenset(parameters)
        definition = Definition(_adapted(function), since, kind, on_host, keywords, host_only, None, infer, True)
        define(domain, op_type, definition)
        return function

    return register


class _WholeLibrary:
    """The built-in operators keep to the protocol, but users expect all of NumPy's or CuPy's names of an `xp`."""

    def __init__(self, module: NumPyModule) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module if hasattr(self._module, name) else self._module._library, name)


def _adapted(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def definition(xp: Any, *inputs: Any, **attributes: Any) -> Any:
        result = function(_WholeLibrary(xp) if isinstance(xp, NumPyModule) else xp, *inputs, **attributes)
        return tuple(result) if isinstance(result, list) else result  # A list, as from `split`, is several outputs.

    return definition


def checking_results(kernel: Kernel, expected: Sequence[Type]) -> Kernel:
    """Later kernels were compiled for the types inferred at load, and would misread any other."""

    def checked(*inputs: Any) -> Sequence[Any]:
        results = kernel(*inputs)
        if len(results) < len(expected):
            raise Fail(f"it has {len(expected)} outputs, but its function returned {len(results)}")
        for position, (result, wanted) in enumerate(zip(results, expected, strict=False)):
            if not hasattr(result, "dtype"):
                raise Fail(f"output {position} must be an array, but its function returned {result!r}")
            if not _is_of_type(result, wanted):
                raise Fail(
                    f"output {position} is {result.dtype} {list(result.shape)}, but {wanted.dtype} "
                    f"{'of any shape' if wanted.shape is None else list(wanted.shape)} was inferred at load; "
                    "correct the function, or give custom_op an `infer` rule that fits it"
                )
        return results

    return checked


def _is_of_type(result: Any, wanted: Type) -> bool:
    if wanted.dtype is not None and result.dtype != wanted.dtype:
        return False
    if wanted.shape is None:
        return True
    sizes = zip(result.shape, wanted.shape, strict=False)
    return len(result.shape) == len(wanted.shape) and all(a == b or not isinstance(b, int) for a, b in sizes)
