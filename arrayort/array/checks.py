"""The shape rules and checks of the protocol's own functions. `arrayort.ops.checks` is their public address."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from itertools import zip_longest
from typing import Any, TypeAlias, TypeVar

from arrayort.errors import Fail, InvalidArgument, message_of

Shape: TypeAlias = tuple[int, ...]
_Result = TypeVar("_Result")


# For checks that are put off until a run: the class that `refusing_as` asks for at this moment.
ERROR_CLASS: ContextVar[type[Exception] | None] = ContextVar("error_class", default=None)


@contextmanager
def refusing_as(error_class: type[Exception]) -> Iterator[None]:
    """Changes the class of a check's error, for an operator that has another in ONNX Runtime."""
    token = ERROR_CLASS.set(error_class)
    try:
        yield
    except (Fail, InvalidArgument) as error:
        raise error_class(message_of(error)) from None
    finally:
        ERROR_CLASS.reset(token)


def cached_by_shapes(rule: Callable[..., _Result]) -> Callable[..., _Result]:
    """Remembers a shape rule's latest results. The compiler's symbolic sizes have no hash, and go past the cache."""
    cached = lru_cache(maxsize=1024)(rule)

    @wraps(rule)
    def wrapper(*shapes: Any, **attributes: Any) -> _Result:
        try:
            return cached(*shapes, **attributes)
        except TypeError:
            return rule(*shapes, **attributes)

    return wrapper


def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape to which all of `shapes` stretch."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = shape
        elif shape:
            sizes = []
            for old, new in zip_longest(reversed(result), reversed(shape), fillvalue=1):
                if old != 1 and new != 1 and old != new:
                    raise Fail(f"cannot broadcast shapes {' and '.join(str(list(shape)) for shape in shapes)}")
                sizes.append(new if old == 1 else old)
            result = tuple(reversed(sizes))
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether `shape` stretches to `target` without enlarging it."""
    return len(shape) <= len(target) and all(
        size in (1, wanted) for size, wanted in zip(reversed(shape), reversed(target), strict=False)
    )


def matmul_shape(a: Shape, b: Shape) -> Shape:
    """NumPy's rules: leading axes broadcast, and a vector operand adds no axis to the result."""
    if not a or not b:
        raise Fail(f"cannot multiply shapes {list(a)} and {list(b)}: an operand is a scalar")
    depth, columns = (b[0], ()) if len(b) == 1 else (b[-2], b[-1:])
    if a[-1] != depth:
        raise Fail(f"cannot multiply shapes {list(a)} and {list(b)}: inner sizes {a[-1]} and {depth} differ")
    return broadcast_shapes(a[:-2], b[:-2]) + a[-2:-1] + columns


def slice_bounds(part: slice, size: int) -> tuple[int, int, int]:
    """The start, the count and the step. Unlike `range`, it also works on the compiler's symbols."""
    step = 1 if part.step is None else part.step
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def within(given: int | None, default: int) -> int:
        return default if given is None else max(given + size, low) if given < 0 else min(given, high)

    start, stop = within(part.start, low if step > 0 else high), within(part.stop, high if step > 0 else low)
    count = max(-((start - stop) // step), 0)
    return start, count, step if step == 1 or count > 1 else 1


def check_index_range(lowest: int, highest: int, size: int) -> None:
    """The least and the greatest index into an axis lie in [-size, size)."""
    if lowest < -size or highest >= size:
        index = lowest if lowest < -size else highest
        raise InvalidArgument(f"index {index} is out of bounds [{-size}, {size - 1}] for an axis of size {size}")


def check_position(name: str, position: int, count: int) -> None:
    """`position` lies in [0, count). For a tensor of them, check the least and the greatest."""
    if not 0 <= position < count:
        raise InvalidArgument(f"{name} {position} is outside [0, {count})")


def check_divisor(is_nonzero: bool) -> None:
    """No integer is divided by zero."""
    if not is_nonzero:
        raise Fail("integer division by zero")
