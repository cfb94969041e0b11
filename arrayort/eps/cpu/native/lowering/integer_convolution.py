"""ConvInteger, exactly: on pairs of int16, or for depthwise filters on floats, which hold their short sums."""

from collections.abc import Callable
from math import prod

from arrayort.eps.cpu.native.kernels.arithmetic import INT16_PAIRS
from arrayort.eps.cpu.native.kernels.epilogue import Epilogue
from arrayort.eps.cpu.native.kernels.narrowing import as_words
from arrayort.eps.cpu.native.kernels.panels import pack
from arrayort.eps.cpu.native.kernels.product import Rows, multiply
from arrayort.eps.cpu.native.kernels.windows import per_channel
from arrayort.eps.cpu.native.lowering.convolution import by_group, padded_image, window_view
from arrayort.eps.cpu.native.lowering.quantized import centred
from arrayort.eps.cpu.native.lowering.registry import Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.native.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.quantization import check_per_channel, check_single
from arrayort.ops.checks.windows import conv_windows
from arrayort.ops.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from arrayort.ops.expression import Expression, Instruction

_EXACT_TAPS = 2**24 // 255**2
_TO_INT32 = Expression((FLOAT32,), (Instruction("cast", INT32, (0,)),), 1, INT32)


@lowers("ConvInteger")
def conv_integer(node: Node) -> Lowering:
    require_dtype(node, range(4), [INT8, UINT8])
    attributes, groups = node.attributes, node.attributes.get("group", 1)

    def is_depthwise(w: Tensor) -> bool:
        return w.shape[:2] == (groups, 1) and groups > 1 and w.ndim <= 4 and prod(w.shape[2:]) <= _EXACT_TAPS

    def pack_filters(w: Tensor, zero_point: Tensor | None) -> Tensor:
        if zero_point is not None:
            check_per_channel(w.shape[0], w_zero_point=zero_point.shape)
            zero_point = zero_point.reshape((zero_point.size, *[1] * (w.ndim - 1)))
        if is_depthwise(w):
            return w.recorder.copy(centred(w, zero_point, FLOAT32).moveaxis(0, -1))
        words = as_words(centred(w.moveaxis(1, -1), zero_point, INT16))
        return pack(words.reshape((groups, w.shape[0] // groups, prod(words.shape[1:]))).moveaxis(1, 2))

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
        shape, filters = (x.shape[0], w.shape[0], *windows.output), packed()
        dtype = FLOAT32 if is_depthwise(w) else INT16
        image = centred(x.moveaxis(1, -1), x_zero and x_zero.reshape(()), dtype).moveaxis(-1, 1)

        def as_matrices(y: Tensor) -> Tensor:
            return by_group(
                y.broadcast_to(shape).moveaxis(1, -1).reshape((shape[0] * prod(shape[2:]), shape[1])), groups
            )

        def finish(epilogue: Epilogue) -> Tensor:
            if is_depthwise(w):
                return per_channel(image, windows, "weighted", filters, epilogue.after(_TO_INT32))
            words = as_words(by_group(padded_image(image, windows), groups))
            patches = Rows(window_view(words, windows, windows.output, windows.kernel), 1, x.ndim - 1)
            out = recorder.empty((shape[0], *shape[2:], shape[1]), epilogue.dtype(INT32)).moveaxis(-1, 1)
            multiply(patches, filters, as_matrices(out), epilogue.viewed(as_matrices), INT16_PAIRS)
            return out

        return Unfinished(shape, finish)

    return Lowering("integer convolution", emit, takes_epilogue=True, weights=(1, 3), pack=pack_filters)
