"""Views: the ways to rearrange elements that only change strides."""

from operator import mul
from typing import Literal, NamedTuple

from arrayort.array.checks import Shape
from arrayort.compiler.tensor import Tensor, reshaped_strides


class View(NamedTuple):
    """`details` has the order of a transpose, a slice's starts and steps, or the strides and dilations of windows."""

    kind: Literal["transpose", "reshape", "slice", "broadcast", "windows"]
    shape: Shape
    details: tuple[Shape, ...] = ()

    @property
    def repeats(self) -> bool:
        """Whether the view may show an element several times."""
        return self.kind in ("broadcast", "windows")

    @property
    def is_reversible(self) -> bool:
        return self.kind in ("transpose", "reshape")

    def of(self, x: Tensor) -> Tensor | None:
        """Applies the view to `x`. None for a reshape that the strides of `x` cannot express."""
        match self.kind:
            case "transpose":
                return x.transpose(self.details[0])
            case "reshape":
                strides = reshaped_strides(x.shape, x.strides, self.shape)
                return None if strides is None else x.restrided(self.shape, strides)
            case "slice":
                return x.sliced(self.details[0], self.shape, self.details[1])
            case "broadcast":
                return x.broadcast_to(self.shape)
        steps, dilations = self.details
        leading, spatial = x.strides[: x.ndim - len(steps)], x.strides[x.ndim - len(steps) :]
        return x.restrided(self.shape, (*leading, *map(mul, spatial, steps), *map(mul, spatial, dilations)))

    def reversed(self, source_shape: Shape) -> "View":
        if self.kind == "reshape":
            return View("reshape", source_shape)
        return View("transpose", source_shape, (inverse_order(self.details[0]),))


def inverse_order(order: Shape | list[int]) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
