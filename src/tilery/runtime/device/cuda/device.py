"""Open a CUDA device, and hand kernels to its driver."""

from __future__ import annotations

from typing import Any

from tilery.runtime.device.cuda import adapters
from tilery.runtime.device.cuda.allocator import DriverAllocator
from tilery.runtime.device.cuda.api import checked, error_for
from tilery.runtime.device.cuda.context import Context
from tilery.runtime.device.cuda.layout import ENTRY
from tilery.runtime.device.cuda.queue import StreamQueue
from tilery.runtime.device.cuda.sharing import CudaSharing
from tilery.runtime.device.interface import Shader
from tilery.runtime.device.saved_shaders import save_if_asked

_LOG_BYTES = 4096


class CudaDevice:
    def __init__(self, number: int | None = None) -> None:
        """Open the GPU of this number, or else the one that TILERY_DEVICE picks."""
        found = adapters.adapters()
        self.adapter = adapter = adapters.choose(found, number)
        self.context = Context(adapter)
        self.queue = StreamQueue(adapter, self.context, is_only_device=len(found) == 1)
        self.allocator = DriverAllocator(adapter)
        self.sharing, self.number = CudaSharing(self.queue, self.compile), adapter.number
        self._functions: dict[bytes, Any] = {}

    def load(self, shader: Shader, *, cache: bool) -> int:
        """Return the kernel's `CUfunction`. The driver has a disk cache of its own."""
        if shader.code not in self._functions:
            save_if_asked(shader.code, ".ptx")
            self._functions[shader.code] = self.compile(shader.code, shader.name)
        return int(self._functions[shader.code])

    def compile(self, code: bytes, name: str) -> Any:
        doing = f"compiling {name} (TILERY_SAVE_SHADERS=FOLDER keeps the shader)"
        log = bytearray(_LOG_BYTES)
        with self.context as driver:
            option = driver.CUjit_option
            options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
            status, module = driver.cuModuleLoadDataEx(code + b"\0", 2, options, [log, len(log)])
            if status:
                error = error_for(status, doing)
                if said := log.partition(b"\0")[0].decode(errors="replace").strip():
                    error.add_note(said)
                raise error
            return checked(driver.cuModuleGetFunction(module, ENTRY.encode()), doing)
