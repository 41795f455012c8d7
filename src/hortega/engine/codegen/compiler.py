"""From LLVM assembly to a function that Python can call, by way of a cache on disk."""

import ctypes
import hashlib
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import platformdirs

from hortega.core.arrays import Floats
from hortega.core.errors import InputError
from hortega.core.storage import atomic
from hortega.engine.codegen.code import WORD, Code

CACHE_FORMAT = 1
MOST_CACHED = 500
ALIGNMENT = 64
_HEADER, _word_at = object.__basicsize__, ctypes.c_ssize_t.from_address

# LLVM's global context is not safe to share between threads.
_compiling = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@dataclass(frozen=True)
class Processor:
    """A processor to compile for. `register` is how many doubles one vector register holds."""

    triple: str
    cpu: str
    features: str
    register: int


@cache
def host() -> Processor:
    """The processor that this process runs on."""
    features = llvm.get_host_cpu_features()
    register = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten(), register
    )


def machine_code(assembly: str, target: Processor) -> bytes:
    """Compile a module to an object file."""
    with _compiling, llvm.create_context() as context, _machine(target) as machine:  # noqa: SIM117
        with llvm.parse_assembly(assembly, context) as module:
            module.triple, module.data_layout = target.triple, str(machine.target_data)
            return bytes(machine.emit_object(module))


class Program:
    """Compiled code, loaded into this process. Calling it releases the GIL."""

    def __init__(self, code: Code, target: Processor) -> None:
        compiled = _cached_machine_code(code.finish(), target)
        self.words, self.width = code.words, code.width
        with _compiling:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target))
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
            self._engine.finalize_object()
            address = self._engine.get_function_address("kernel")
        self.call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(address)

    def workspace(self) -> tuple[Floats, int]:
        """Zeroed, aligned memory for one run of the program, and its address."""
        memory = np.zeros(self.words + ALIGNMENT // WORD)
        start = address_of(memory)
        gap = -start % ALIGNMENT
        return memory[gap // WORD :], start + gap


def address_of(array: np.ndarray) -> int:
    """Where an array's first element is."""
    # NumPy's ABI keeps it right after the object's header. Asking `array.ctypes` takes ten times
    # as long, which counts in a small call.
    return _word_at(id(array) + _HEADER).value


def _machine(target: Processor) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, jit=True
    )


def _cached_machine_code(assembly: str, target: Processor) -> bytes:
    """A file is used only if its checksum ties it to this very code, processor and compiler."""
    folder = _cache_folder()
    if folder is None:
        return machine_code(assembly, target)
    key = hashlib.sha256(f"{llvm.llvm_version_info}{target}{assembly}".encode()).digest()
    path = folder / f"{key.hex()}.kernel{CACHE_FORMAT}"
    with suppress(OSError):
        content = path.read_bytes()
        checksum, compiled = content[: len(key)], content[len(key) :]
        if checksum == hashlib.sha256(key + compiled).digest():
            return compiled
    compiled = machine_code(assembly, target)
    with suppress(OSError, InputError):
        with atomic(path, overwrite=True) as scratch:
            scratch.write_bytes(hashlib.sha256(key + compiled).digest() + compiled)
        kernels = list(folder.glob(f"{'[0-9a-f]' * 64}.kernel*"))
        if len(kernels) > MOST_CACHED:
            for old in sorted(kernels, key=os.path.getmtime)[: MOST_CACHED // 4]:
                old.unlink()
    return compiled


def _cache_folder() -> Path | None:
    """The cache holds code that will run, so it must be a folder that only this user can write."""
    chosen = os.environ.get("HORTEGA_CACHE")
    if chosen == "":
        return None
    try:
        folder = Path(chosen) if chosen else platformdirs.user_cache_path("hortega")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError, RuntimeError:
        return None
    shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if shared else folder
