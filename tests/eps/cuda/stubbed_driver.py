"""Runs models on real CuPy with no GPU under it: `python -m tests.eps.cuda.stubbed_driver CASES RESULTS`.

CuPy checks each call, chooses dtypes and queues its work as ever. But device memory is the host's, kernels are neither
compiled nor run, and NVIDIA's libraries do nothing, so every computed value is zero. The stubs cannot be taken out
again, which is why this is a program.
"""

import ctypes
import os
import pickle
import sys
import warnings
from itertools import count
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np

from arrayort.eps.cuda import blas
from arrayort.eps.cuda.faults import Faults
from arrayort.errors import ERRORS
from tests.eps.cuda.sessions import RUNS, on_gpu

_DEVICE_TO_HOST = 2
_COMPUTE_CAPABILITY = {75: 9, 76: 0}  # By the attribute's number.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_repoint = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


class Driver:
    """Its public methods are named after the functions of CuPy's runtime that they replace."""

    def __init__(self) -> None:
        self.downloads = self.launches = self.compiles = 0  # Launches include the calls of cuBLAS.
        self._blocks, self._capturing, self._handles, self._callbacks = {}, set(), count(0x100), []

    def malloc(self, size, *_):
        block = np.zeros(size + 512, np.uint8)
        address = block.ctypes.data + -block.ctypes.data % 512
        self._blocks[address] = block
        return address

    def free(self, address, *_):
        del self._blocks[address]

    def memcpy(self, target, source, size, kind, *_):
        self.downloads += kind == _DEVICE_TO_HOST
        ctypes.memmove(target, source, size)

    def memset(self, target, byte, size, *_):
        ctypes.memset(target, byte, size)

    def memcpyAsync(self, target, source, size, kind, stream, *_):
        if stream not in self._capturing:
            self.memcpy(target, source, size, kind)

    hostAlloc, freeHost, memsetAsync = malloc, free, memset

    def deviceGetAttribute(self, attribute, *_):
        return _COMPUTE_CAPABILITY.get(attribute, 1024)

    def getDeviceProperties(self, *_):
        sizes = dict.fromkeys(("pciDomainID", "pciBusID", "pciDeviceID", "totalGlobalMem", "minor"), 0)
        return sizes | {"name": b"Stub", "major": 9, "warpSize": 32}

    def streamBeginCapture(self, stream, *_):
        self._capturing.add(stream)

    def streamEndCapture(self, stream, *_):
        self._capturing.remove(stream)
        return next(self._handles)

    def launchKernel(self, *_):
        self.launches += 1

    def multiply(self, *_):
        self.launches += 1
        return 0

    def streamIsCapturing(self, stream, *_):
        return stream in self._capturing

    def install(self) -> None:
        """CuPy's compiled modules find each other's functions in capsules, which must change before it is imported."""
        from cupy_backends.cuda.api import driver, runtime

        for name in (name for name in vars(Driver) if name in runtime.__pyx_capi__):
            self._replace(runtime, name, getattr(self, name))
        creating = "streamCreate streamCreateWithFlags streamCreateWithPriority eventCreateWithFlags graphInstantiate"
        idle = """getDevice setDevice _ensure_context deviceSynchronize eventQuery eventRecord eventDestroy
        streamDestroy streamSynchronize streamWaitEvent graphLaunch graphDestroy graphExecDestroy
        pointerGetMemoryType"""
        for names, answer in ((creating, self._handles.__next__), (idle, int), ("getDeviceCount", lambda: 1)):
            for name in names.split():
                self._replace(runtime, name, lambda *_, answer=answer: answer())
        for name in ("moduleGetFunction", "moduleUnload"):
            self._replace(driver, name, lambda *_: 1)
        self._replace(driver, "launchKernel", self.launchKernel)
        # From Python too a launch goes through C, so that it costs no less than one that CuPy makes.
        driver.launchKernel = ctypes.PYFUNCTYPE(None, *[ctypes.c_ssize_t] * 11)(self.launchKernel)

    def _replace(self, module, name, function):
        capsule = module.__pyx_capi__[name]
        result, _, parameters = _capsule_name(capsule).decode().removesuffix(")").partition("(")
        types = [_c_type(text.strip()) for text in (result, *parameters.split(",")) if text.strip() != "void"]
        self._callbacks.append(ctypes.PYFUNCTYPE(*types)(function))
        _repoint(capsule, ctypes.cast(self._callbacks[-1], ctypes.c_void_p))
        setattr(module, name, function)


def _c_type(declared):
    return {"PyObject *": ctypes.py_object, "int": ctypes.c_int, "unsigned int": ctypes.c_uint}.get(
        declared, ctypes.c_ssize_t
    )


def stub_libraries(driver: Driver | None = None, *, zeroes_memory: bool = True) -> None:
    """`driver` counts the compiles and the products."""
    driver = driver or Driver()
    import cupy
    import cupy_backends.cuda.libs

    class ZeroingPool(cupy.cuda.MemoryPool):
        def malloc(self, size):
            memory = super().malloc(size)
            ctypes.memset(memory.ptr, 0, size)
            return memory

    def empty_module(*_, name_expressions=None, **__):
        driver.compiles += 1
        module = cupy.cuda.function.Module()
        module._set_mapping({name: name for name in name_expressions or ()})
        return module

    if zeroes_memory:
        cupy.cuda.MemoryPool = ZeroingPool
    cupy.cuda.compiler._compile_module_with_cache = empty_module
    for package, name in (
        (cupy_backends.cuda.libs, "cublas"),
        (cupy_backends.cuda.libs, "cusolver"),
        (cupy.cuda, "cufft"),
    ):
        sys.modules[f"{package.__name__}.{name}"] = library = MagicMock(**{"create.return_value": 1})
        setattr(package, name, library)
    cupy.cuda.thrust.argsort = lambda *_: None

    def fourier_plan(key):
        length, kind, *_ = key
        cufft = cupy.cuda.cufft
        sizes = {cufft.CUFFT_R2C: length // 2 + 1, cufft.CUFFT_D2Z: length // 2 + 1}
        dtypes = {cufft.CUFFT_R2C: "c8", cufft.CUFFT_D2Z: "c16", cufft.CUFFT_C2R: "f4", cufft.CUFFT_Z2D: "f8"}
        return MagicMock(
            get_output_array=lambda x: cupy.empty((*x.shape[:-1], sizes.get(kind, length)), dtypes.get(kind, x.dtype))
        )

    cupy.cuda.cufft.get_current_plan = lambda: None
    cupy.fft._fft.get_plan_cache = lambda: MagicMock(get=fourier_plan)
    cublas = MagicMock(**{f"{name}.return_value": 0 for name in blas._SIGNATURES})
    gemm = ctypes.CFUNCTYPE(ctypes.c_int, *blas._SIGNATURES["cublasGemmStridedBatchedEx"])
    cublas.cublasGemmStridedBatchedEx = gemm(driver.multiply)
    blas.library = lambda: cublas


def outcome(driver, model, feeds, tuned):
    """What CuPy refused, or else each result's dtype and shape. None if they depend on values, which are wrong."""
    session = on_gpu(model, tuned=tuned, enable_cuda_graph=True)
    try:
        for _ in range(RUNS):
            driver.downloads = 0
            results = session.run(None, feeds)
    except ERRORS as error:
        while error.__cause__ is not None:
            error = error.__cause__
        return None if isinstance(error, ERRORS) and driver.downloads else repr(error)
    # Any download beyond the results may have decided a shape. An empty result needs no download.
    are_tensors = all(isinstance(y, np.ndarray) for y in results) and driver.downloads <= sum(
        y.size > 0 for y in results
    )
    return [(y.dtype, y.shape) for y in results] if are_tensors and is_steady(session) else None


def is_steady(session):
    """Whether nothing that the GPU computes decides a shape."""
    records = session._engine.executable.records
    return all(transfer.source.memory.name == "Cpu" for transfer in records.transfers)


def main(cases, results):
    os.environ["CUPY_ACCELERATORS"] = ""
    driver = Driver()
    driver.install()
    stub_libraries()
    warnings.filterwarnings("error", "a CUDA graph")
    Faults.raise_first = lambda _: None  # Values are wrong here, and reading the flag would count as a download.
    named = pickle.loads(Path(cases).read_bytes())
    found = {(name, tuned): outcome(driver, *named[name], tuned) for name in named for tuned in (False, True)}
    Path(results).write_bytes(pickle.dumps(found))
    os._exit(0)  # At shutdown CuPy would call stubs that are gone.


if __name__ == "__main__":
    main(*sys.argv[1:])
