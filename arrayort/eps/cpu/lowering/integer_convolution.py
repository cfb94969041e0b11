"""ConvInteger, exactly: on bytes or int16, or for depthwise filters on floats, which hold their short sums."""

from collections.abc import Callable
from math import prod

from arrayort.array.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from arrayort.array.protocol import DType
from arrayort.eps.cpu.kernels.arithmetic import INT16_PAIRS
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.narrowing import as_words
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.kernels.windows import per_channel
from arrayort.eps.cpu.lowering.convolution import by_group, padded_image, window_view
from arrayort.eps.cpu.lowering.quantized import (
    LESS_ZERO_POINT,
    WeightRange,
    centred,
    panels_and_sums,
    with_column_sums,
)
from arrayort.eps.cpu.lowering.registry import Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.quantization import check_per_channel, check_single
from arrayort.ops.checks.windows import conv_windows
from arrayort.ops.expression import Expression, Instruction
from arrayort.ops.quantized_products import EXACT_DEPTH

_TO_INT32 = Expression((FLOAT32,), (Instruction("cast", INT32, (0,)),), 1, INT32)


@lowers("ConvInteger")
def conv_integer(node: Node) -> Lowering:
    require_dtype(node, range(4), [INT8, UINT8])
    attributes, groups = node.attributes, node.attributes.get("group", 1)
    known = WeightRange.of(node, 0) if groups == 1 else WeightRange()

    def is_depthwise(w: Tensor) -> bool:
        return w.shape[:2] == (groups, 1) and groups > 1 and w.ndim <= 4 and prod(w.shape[2:]) <= EXACT_DEPTH

    def pack_filters(w: Tensor, zero_point: Tensor | None) -> Tensor:
        if zero_point is not None:
            check_per_channel(w.shape[0], w_zero_point=zero_point.shape)
            zero_point = zero_point.reshape((zero_point.size, *[1] * (w.ndim - 1)))
        if is_depthwise(w):
            return w.recorder.copy(centred(w, zero_point, FLOAT32).moveaxis(0, -1))
        in_bytes = known.arithmetic(w)
        words = as_words(centred(w.moveaxis(1, -1), zero_point, INT8 if in_bytes else INT16))
        panels = pack(words.reshape((groups, w.shape[0] // groups, prod(words.shape[1:]))).moveaxis(1, 2))
        return with_column_sums(panels.reshape(panels.shape[1:]), in_bytes) if in_bytes else panels

    def emit(
        x: Tensor,
        w: Tensor,
        x_zero: Tensor | None = None,
        w_zero: Tensor | None = None,
        *,
        packed: Callable[[], Tensor],
    ) -> Unfinished:
        windows, recorder = conv_windows(x.shape, w.shape, None, **attributes), x.recorder
        if x_zero is not None:
            check_single(x_zero_point=x_zero.shape)
            x_zero = x_zero.reshape(())
        shape, filters, in_bytes = (x.shape[0], w.shape[0], *windows.output), packed(), known.arithmetic(x)

        def widened(dtype: DType) -> Tensor:
            return centred(x.moveaxis(1, -1), x_zero, dtype).moveaxis(-1, 1)

        def as_matrices(y: Tensor) -> Tensor:
            return by_group(
                y.broadcast_to(shape).moveaxis(1, -1).reshape((shape[0] * prod(shape[2:]), shape[1])), groups
            )

        def finish(epilogue: Epilogue) -> Tensor:
            if is_depthwise(w):
                return per_channel(widened(FLOAT32), windows, "weighted", filters, epilogue.after(_TO_INT32))
            image = padded_image(x, windows, x_zero or 0) if in_bytes else padded_image(widened(INT16), windows)
            words, panels = as_words(by_group(image, groups)), filters
            if in_bytes:
                panels, sums = panels_and_sums(filters, prod(windows.kernel) * words.shape[-1], shape[1])
                if x_zero is not None:
                    epilogue = epilogue.after(LESS_ZERO_POINT, sums.reshape((shape[1], *[1] * (x.ndim - 2))), x_zero)
            patches = Rows(window_view(words, windows, windows.output, windows.kernel), 1, x.ndim - 1)
            out = recorder.empty((shape[0], *shape[2:], shape[1]), epilogue.dtype(INT32)).moveaxis(-1, 1)
            multiply(patches, panels, as_matrices(out), epilogue.viewed(as_matrices), in_bytes or INT16_PAIRS)
            return out

        return Unfinished(shape, finish)

    return Lowering("integer convolution", emit, takes_epilogue=True, weights=(1, 3), pack=pack_filters, variant=known)
