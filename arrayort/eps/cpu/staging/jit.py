"""From LLVM IR to the address of machine code."""

import ctypes
import hashlib
import os
import threading
from functools import cache

import llvmlite.binding as llvm

from arrayort.eps.cpu.staging import cache as disk
from arrayort.eps.cpu.staging.builder import ENTRY_POINT, Builder
from arrayort.eps.cpu.staging.target import Target

_lock = threading.Lock()
_addresses: dict[str, int] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def immortal(thing: object) -> None:
    """For what pool threads may still be using while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def check() -> None:
    """Raises OSError where the system forbids executable memory. LLVM itself would crash."""
    llvm.check_jit_execution()


def _new_machine(target: Target) -> llvm.TargetMachine:
    if target.triple == llvm.get_process_triple():  # The others' code then stays on disk.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=2, jit=True)


_machine = cache(_new_machine)


@cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))  # It takes over the machine.
    immortal(engine)
    return engine


def compile_object(source: str, target: Target) -> bytes:
    machine = _machine(target)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # Kernels are vectorised and unrolled as they are staged, so a light pipeline does as well as a slow one.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def load(function: Builder) -> int:
    """Loads the function into this process, from the disk cache if it is there, and gives its address."""
    source, target = function.source(), function.target
    key = hashlib.sha256(f"{llvm.llvm_version_info} {target}\n{source}".encode()).hexdigest()
    with _lock:
        if key not in _addresses:
            symbol, code = f"kernel_{key}", disk.read(key)
            if code is None:
                code = compile_object(source.replace(ENTRY_POINT, symbol), target)
                disk.write(key, code)
            immortal(code)  # LLVM reads it in place.
            engine = _engine(target)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[key] = engine.get_function_address(symbol)
        return _addresses[key]
