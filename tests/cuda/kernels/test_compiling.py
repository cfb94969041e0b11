"""NVRTC builds the variants of every kernel for three generations of GPU, and keeps all of it in registers."""

import re
from itertools import product

import numpy as np
import pytest
from onnx import TensorProto

from arrayort.array.dtypes import FLOAT16, FLOAT32, INT32, INT64, INTEGER_TYPES, accumulator
from arrayort.eps.cuda.chains import MOST_CHAIN_INPUTS, chain_inputs
from arrayort.eps.cuda.expression import Expression, Instruction
from arrayort.eps.cuda.programs import KERNELS, program
from arrayort.eps.cuda.tuned.attention import tiling_for
from arrayort.eps.cuda.tuned.elementwise import _FORMS, generated
from arrayort.eps.cuda.tuned.geometry import WIDEST
from arrayort.eps.cuda.tuned.indexing import _ATOMIC_TYPES
from arrayort.eps.cuda.tuned.recording import chain_expression
from arrayort.eps.cuda.tuned.rules import FLOATS
from arrayort.graph.load import load_model
from tests.cuda.kernels.chains import UNARY, selecting
from tests.cuda.kernels.nvrtc import compiled
from tests.native.harness import model_of
from tests.support import node

ARCHITECTURES = ("sm_75", "sm_80", "sm_90")


def crossed(variants, **choices):
    return [v | dict(zip(choices, chosen, strict=True)) for v in variants for chosen in product(*choices.values())]


TYPES = [{"T": dtype} for dtype in FLOATS]
VECTORS = [{"T": dtype, "VECTOR": vector} for dtype in FLOATS for vector in (1, WIDEST // dtype.itemsize)]
WORDS = [{"BYTES": size} for size in (1, 2, 4, 8, 16)]
VARIANTS = {
    "attention": [
        *({"T": t, "Bias": t, **tiling_for(t, depth)} for t, depth in product(FLOATS, (32, 64, 96, 128))),
        {"T": FLOAT16, "Bias": FLOAT32, **tiling_for(FLOAT16, 128)},  # The type of the bias changes only one load.
    ],
    **dict.fromkeys(("bias_gelu", "depthwise", "embed_layer_norm", "layer_norm", "pool", "resize"), VECTORS),
    **dict.fromkeys(("roi_align", "softmax"), VECTORS),
    **dict.fromkeys(("im2col", "pad", "resize_nearest", "scatter", "strided_copy", "transposing_copy"), WORDS),
    **dict.fromkeys(("list_kept", "suppress", "window_bias"), ({},)),
    "gather": crossed(WORDS, Index=(INT32, INT64)),
    "global_pool": TYPES,
    "packed_product": crossed(TYPES, BITS=(2, 4, 8)),
    "rotary": crossed(VECTORS, INTERLEAVED=(0, 1)),
    "scatter_reduce": [
        {"T": dtype, "Total": accumulator(dtype), "Bits": np.dtype(f"u{accumulator(dtype).itemsize}")}
        for dtype in sorted(_ATOMIC_TYPES, key=str)
    ],
    "unpack": crossed(VECTORS, BITS=(2, 4, 8)),
}


def recorded(nodes, feeds):
    chain = list(load_model(model_of(nodes, feeds, {}, opset=23)).graph.nodes)
    return chain_expression(chain, chain_inputs(chain))


def functions(op_types, dtype):
    nodes, rows = selecting(op_types, dtype)
    return recorded(nodes, {"x": np.zeros(8, dtype), **rows})


def arithmetic(dtype):
    """With as many inputs as a chain may have."""
    op_types, nodes = ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min"], [node("Neg", ["x0"], ["y0"])]
    nodes += [node(op_types[n % 7], [f"y{n - 1}", f"x{n}"], [f"y{n}"]) for n in range(1, MOST_CHAIN_INPUTS)]
    return recorded(nodes, {f"x{n}": np.zeros(8, dtype) for n in range(MOST_CHAIN_INPUTS)})


def logic():
    """On each type of integer."""
    feeds = {dtype.name: np.zeros(8, dtype) for dtype in sorted(INTEGER_TYPES, key=str)}
    nodes = [node("Cast", [name], [f"x{n}"], to=TensorProto.FLOAT) for n, name in enumerate(feeds)]
    for n, op_type in enumerate(("Less", "LessOrEqual", "Equal", "Greater")):
        nodes.append(node(op_type, [f"x{2 * n}", f"x{2 * n + 1}"], [f"is{n}"]))
    nodes += [node("And", ["is0", "is1"], ["a"]), node("Or", ["a", "is2"], ["b"]), node("Xor", ["b", "is3"], ["c"])]
    nodes += [node("IsNaN", ["x0"], ["d"]), node("Not", ["d"], ["e"]), node("And", ["c", "e"], ["y"])]
    return recorded(nodes, feeds)


EXPRESSIONS = {
    **{f"{op_types[0]} to {op_types[-1]}-{t}": functions(op_types, t) for op_types in UNARY for t in FLOATS[:2]},
    **{f"arithmetic-{dtype}": arithmetic(dtype) for dtype in FLOATS},
    "logic": logic(),
    "expm1": Expression((FLOAT32,), (Instruction("expm1", FLOAT32, (0,)),), 1, FLOAT32),
}


def assert_compiles(kernel):
    """It also holds the launcher's idea of each parameter's size against the compiler's."""
    sizes = {p.position: 8 for p in kernel.pointers} | {s.position: s.dtype.itemsize for s in kernel.scalars}
    for architecture in ARCHITECTURES:
        result = compiled(kernel.source, architecture)
        assert set(result.numbers("bytes spill")) == {0}, result.log
        declared = re.findall(
            rf"\.[a-z](\d+)(?: \.ptr)?(?: \.align \d+)? {kernel.name}_param_\d+(?:\[(\d+)\])?", result.ptx
        )
        assert [int(bits) // 8 * int(count or 1) for bits, count in declared] == [sizes[n] for n in range(len(sizes))]


def test_no_kernel_and_no_generated_form_is_left_out():
    assert {path.stem for path in KERNELS.glob("*.cu")} == VARIANTS.keys()
    used = {step.name for expression in EXPRESSIONS.values() for step in expression.instructions}
    assert _FORMS.keys() - used == set()


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_compiles_on_its_own(name):
    assert f".entry {name}(" in compiled((KERNELS / f"{name}.cu").read_text(), "compute_90", f"-I{KERNELS}").ptx


@pytest.mark.parametrize(
    ("name", "variant"),
    [pytest.param(name, v, id="-".join([name, *map(str, v.values())])) for name in VARIANTS for v in VARIANTS[name]],
)
def test_variant(name, variant):
    assert_compiles(program(name, **variant))


@pytest.mark.parametrize("is_vector", [False, True])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_generated(name, is_vector):
    expression = EXPRESSIONS[name]
    widest = max(dtype.itemsize for dtype in (*expression.inputs, expression.dtype))
    assert_compiles(generated(expression, WIDEST // widest if is_vector else 1))
