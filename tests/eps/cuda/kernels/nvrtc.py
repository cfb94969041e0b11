"""NVIDIA's run-time compiler, which needs no GPU and no driver."""

import ctypes
import re
import sys
from functools import cache
from typing import NamedTuple

import pytest

from arrayort.eps.cuda.programs import OPTIONS


class Compiled(NamedTuple):
    ptx: str
    log: str

    def numbers(self, unit):
        return [int(number) for number in re.findall(rf"(\d+) {unit}", self.log)]


@cache
def _library():
    if sys.platform != "linux":
        pytest.skip("NVRTC is a test dependency only on Linux")
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("nvrtc").abs_path)


def _text(program, part):
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{part}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{part}")(program, text)
    return text.value.decode()


def compiled(source, architecture, *options):
    """For sm_NN down to machine code, and for compute_NN only to PTX, with the options that CuPy would use."""
    nvrtc, program = _library(), ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None) == 0
    try:
        flags = [x.encode() for x in (*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v", *options)]
        status = nvrtc.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        assert status == 0, _text(program, "ProgramLog")
        return Compiled(_text(program, "PTX"), _text(program, "ProgramLog"))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
