"""Gemm as one call of cuBLAS. Its definition would widen narrow weights in every run."""

from typing import Any

from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited, shared_dtype, tunes
from arrayort.ops.checks.matmul import gemm_shape
from arrayort.ops.operands import shape_of


@tunes("Gemm")
def gemm(node: Node) -> Tuning:
    shared_dtype(node, range(3))
    get = node.attributes.get
    alpha, beta, transposes_a, transposes_b = get("alpha", 1.0), get("beta", 1.0), get("transA", 0), get("transB", 0)

    def run(launch: Launcher, a: Any, b: Any, c: Any = None) -> Any:
        if a.ndim != 2 or b.ndim != 2:
            raise Unsuited
        gemm_shape(a.shape, b.shape, shape_of(c), bool(transposes_a), bool(transposes_b))
        a, b = a.T if transposes_a else a, b.T if transposes_b else b
        return launch.gpu.blas.matmul(a, b, c if beta else None, alpha, beta)

    return Tuning("cuBLAS", run)
