"""From LLVM IR to the address of machine code."""

import ctypes
import hashlib
import os
import threading
from collections import defaultdict
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from arrayort.eps.cpu.staging import cache as disk
from arrayort.eps.cpu.staging.builder import ENTRY_POINT
from arrayort.eps.cpu.staging.target import Target

LLVM_VERSION = llvm.llvm_version_info
# Kernels are vectorised and unrolled as they are staged. A standard pipeline takes five times as long as these.
_PASSES = ("sroa", "simplify_cfg", "instruction_combine", "loop_rotate", "simplify_cfg")

LOCK = threading.Lock()  # Held around all compiling and linking, so that a fork never finds LLVM at work.
_addresses: dict[str, int] = {}
_idle_machines: defaultdict[Target, list[llvm.TargetMachine]] = defaultdict(list)
_this_thread = threading.local()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


class Code(NamedTuple):
    key: str  # A hash of the source and of how it was compiled.
    object_file: bytes


def immortal(thing: object) -> None:
    """Keeps an object alive for ever, since pool threads may still use it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def check() -> None:
    """Raises OSError where the system forbids executable memory. LLVM itself would crash."""
    if llvm.llvm_version_info < (22,):  # An older LLVM compiles the pool, but then fails on a kernel during a run.
        raise RuntimeError(f"this llvmlite has LLVM {llvm.llvm_version_info[0]}; install llvmlite 0.50 or later")
    llvm.check_jit_execution()


class _LockForOthers:
    """Wraps llvmlite's global lock so that compiles skip it: each compile has its own context and target machine."""

    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        if not getattr(_this_thread, "is_compiling", False):
            self._lock.__enter__()

    def __exit__(self, *exception: None) -> None:
        if not getattr(_this_thread, "is_compiling", False):
            self._lock.__exit__(None, None, None)


with suppress(AttributeError):  # If llvmlite's internals differ, compiles just run one at a time.
    for _call in (llvm.ffi.lib.LLVMPY_RunNewModulePassManager, llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory):
        _call._lock = _LockForOthers(_call._lock)


@cache
def _llvm_target(triple: str) -> llvm.Target:
    if triple == llvm.get_process_triple():  # Avoids loading the code for other targets.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)


def _new_machine(target: Target) -> llvm.TargetMachine:
    return _llvm_target(target.triple).create_target_machine(target.cpu, target.features, opt=2, jit=True)


@cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    # The engine takes ownership of the machine.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
    immortal(engine)
    return engine


def compile_object(source: str, target: Target) -> bytes:
    """Compiles IR to an object file. Several threads may do this at once."""
    try:
        machine = _idle_machines[target].pop()
    except IndexError:
        machine = _new_machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        _this_thread.is_compiling = True
        try:
            _optimize(module, machine)
            object_file = machine.emit_object(module)
        finally:
            _this_thread.is_compiling = False
    _idle_machines[target].append(machine)
    return object_file


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))


def stored(key: str) -> Code | None:
    object_file = disk.read(key)
    return None if object_file is None else Code(key, object_file)


def built(source: str, target: Target) -> Code:
    """The machine code for `source`, from the disk cache if it is there."""
    key = hashlib.sha256(f"{LLVM_VERSION} {_PASSES} {target}\n{source}".encode()).hexdigest()
    if (code := stored(key)) is None:
        code = Code(key, compile_object(source.replace(ENTRY_POINT, f"kernel_{key}"), target))
        disk.write(*code)
    return code


def link(code: Code, target: Target) -> int:
    """Loads the code into this process, and gives its address."""
    if code.key not in _addresses:
        immortal(code.object_file)  # LLVM reads it in place.
        engine = _engine(target)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        engine.finalize_object()
        _addresses[code.key] = engine.get_function_address(f"kernel_{code.key}")
    return _addresses[code.key]
