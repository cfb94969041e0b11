"""The compiler of a session's CUDA provider."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayort.array.overwriting import plain_tensor
from arrayort.array.protocol import Array
from arrayort.compiler.operations import Operation
from arrayort.compiler.recording import Recording
from arrayort.compiler.session import Compiler
from arrayort.eps import Node
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.memory import handle_of
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.overrides import EAGER_OVERRIDES, OVERRIDES
from arrayort.eps.cuda.recorder import CudaRecorder, Settings
from arrayort.eps.cuda.replay import CudaReplay
from arrayort.errors import attributed
from arrayort.ops.matmul import matmul


class CudaCompiler(Compiler):
    """Without a GPU it can still trace, which tells what would run each node."""

    name, fallback, overrides = "cuda", "cupy", OVERRIDES

    def __init__(self, gpu: Gpu | None, options: Options) -> None:
        super().__init__()
        self._gpu, self._uses_graphs = gpu, options.enable_cuda_graph
        self._settings = Settings(use_tf32=options.use_tf32, prefer_nhwc=options.prefer_nhwc)
        if gpu is not None:
            self._settings = self._settings._replace(
                fault_flag=gpu.faults.address, multiplies_bfloat16=gpu.blas.has_bfloat16
            )

    @property
    def gpu(self) -> Gpu:
        assert self._gpu is not None, "a virtual GPU runs nothing"
        return self._gpu

    def recorder(self, tables: dict[Hashable, Array]) -> CudaRecorder:
        return CudaRecorder(self._settings)

    def replay(self, recording: Recording) -> CudaReplay:
        return CudaReplay(recording, self.gpu, self._uses_graphs)

    def address_of(self, array: Array) -> int:
        """An array on the host is uploaded only by a replay that reads it. Most are sizes, which none does."""
        return handle_of(array) if isinstance(array, np.ndarray) else array.data.ptr

    def takes_epilogue(self, node: Node) -> bool:
        """cuBLAS takes none, so a bias and a residual are added by the kernel that reads the product."""
        return node.definition.function is not matmul

    def to_host(self, value: Any) -> Array:
        return value if isinstance(value, np.ndarray) else value.get()

    def prepare(
        self, function: Callable[..., Any], arrays: Sequence[Array | None], settings: Mapping[str, Hashable]
    ) -> Array:
        """The one preparation is `operands.dense`. NumPy has computed its operand, so it is only an upload."""
        (array,) = arrays
        assert array is not None
        if not (array.flags.c_contiguous or (settings["may_be_transposed"] and array.ndim == 2 and array.flags.fnc)):
            array = np.ascontiguousarray(array)
        return array if self._gpu is None else self._gpu.memory.upload_weight(array)

    def eagerly(self, operation: Operation) -> Callable[..., Sequence[Any]]:
        """The definition on CuPy."""
        if self._gpu is None:
            return operation.on_numpy
        memory, xp = self._gpu.memory, self._gpu.module(operation.label)
        xp.overrides = {function: partial(override, self) for function, override in EAGER_OVERRIDES.items()}

        def placed(position: int, x: Any) -> Any:
            weight = operation.arguments[position].weight
            if position in operation.host_inputs:
                return x if weight is None else weight.array
            if weight is not None:
                assert weight.array is not None
                return memory.weight(weight.array)
            return None if x is None else xp.asarray(plain_tensor(x))

        def run(*inputs: Any) -> Sequence[Any]:
            try:
                return operation.kernel(xp, *[placed(position, x) for position, x in enumerate(inputs)])
            except Exception as error:
                raise attributed(error, operation.label) from error

        return run
