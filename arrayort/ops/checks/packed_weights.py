"""Weights that are quantised in blocks and packed into bytes, low bits first."""

from arrayort.errors import Fail
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.layouts import check_count, check_layout


def values_per_byte(bits: int) -> int:
    """No value straddles two bytes."""
    check_choice("bits", str(bits), ("2", "4", "8"))
    return 8 // bits


def block_count(size: int, block_size: int) -> int:
    """The blocks that cover `size` values. The last may be short."""
    if block_size < 16 or block_size.bit_count() != 1:
        raise Fail(f"block_size is {block_size}, but must be a power of 2 and at least 16")
    return -(-size // block_size)


def check_packed_matrix(
    b: Shape,
    scales: Shape,
    zero_points: Shape | None,
    groups: Shape | None,
    *,
    depth: int,
    columns: int,
    bits: int,
    block_size: int,
    has_packed_zero_points: bool,
) -> None:
    """MatMulNBits' weights, which stand for a [depth, columns] matrix. Scales and zero points may be flattened."""
    blocks, per_byte = block_count(depth, block_size), values_per_byte(bits)
    check_layout("B", b, (columns, blocks, block_size // per_byte))
    check_count("scales", scales, columns * blocks)
    check_count("zero_points", zero_points, columns * (-(-blocks // per_byte) if has_packed_zero_points else blocks))
    check_layout("g_idx", groups, (depth,), (blocks * block_size,))


def check_coded_matrix(b: Shape, absmax: Shape, *, depth: int, columns: int, block_size: int) -> None:
    """MatMulBnb4's weights, which are flattened before they are cut into blocks."""
    if min(depth, columns) < 1:
        raise Fail(f"K {depth} and N {columns} must be positive")
    check_count("absmax", absmax, block_count(depth * columns, block_size))
    check_count("B", b, (depth * columns + 1) // 2)


def packed_product_shape(a: Shape, bias: Shape | None, *, depth: int, columns: int) -> Shape:
    """MatMulNBits' result."""
    if a[-1:] != (depth,):
        raise Fail(f"A has shape {list(a)}, but its last size must be K, {depth}")
    check_layout("bias", bias, (columns,))
    return (*a[:-1], columns)


def check_block_parameters(
    data: Shape, scales: Shape, zero_points: Shape | None, *, axis: int, block_size: int, per_byte: int
) -> None:
    """GatherBlockQuantized's inputs as they are stored, with `per_byte` values in each element along the last axis.

    A `block_size` of 0 makes all of `axis` one block. Without zero points, a scale may be shared along other axes.
    """
    sizes = [*data[:-1], data[-1] * per_byte]
    sizes[axis] = block_count(sizes[axis], block_size) if block_size else 1
    if zero_points is None and len(scales) == len(sizes):
        sizes = [
            1 if given == 1 and i != axis else size for i, (given, size) in enumerate(zip(scales, sizes, strict=True))
        ]
    check_layout("scales", scales, tuple(sizes))
    check_layout("zero_points", zero_points, (*sizes[:-1], -(-sizes[-1] // per_byte)))
