"""Hand shaders to the driver, and keep what it makes of them in memory and on disk."""

from __future__ import annotations

from dataclasses import replace
from hashlib import blake2b
from typing import Any

from tilery import spirv
from tilery.errors import DeviceError
from tilery.runtime.cache import store
from tilery.runtime.device.interface import Shader
from tilery.runtime.device.saved_shaders import save_if_asked
from tilery.runtime.device.vulkan.adapters import Adapter
from tilery.runtime.device.vulkan.api import translated_errors, vulkan
from tilery.runtime.device.vulkan.layout import PUSH_FORMAT
from tilery.spirv.grammar import enumerant

_ADVICE = {
    "float64": "Use float32 arrays, and np.float32 for any number that is not a literal",
    "int16": "Use 32-bit integers",
    "int8": "Use 32-bit integers in place of bytes and bools",
}


class Pipelines:
    def __init__(self, adapter: Adapter, device: Any) -> None:
        vk = vulkan()
        self._adapter, self._device = adapter, device
        pushed = vk.VkPushConstantRange(vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_FORMAT.size)
        info = vk.VkPipelineLayoutCreateInfo(pPushConstantRanges=[pushed])
        self.layout = vk.vkCreatePipelineLayout(device, info, None)
        self._pipelines: dict[bytes, Any] = {}

    def of(self, shader: Shader, *, cache: bool) -> Any:
        if shader.code not in self._pipelines:
            for ability in sorted(shader.abilities - self._adapter.abilities):
                raise DeviceError(
                    f"{shader.name} needs {ability}, which {self._adapter.name} lacks. "
                    f"{_ADVICE[ability]}, or choose another device with TILERY_DEVICE"
                )
            code = _adapted(shader.code, self._adapter)
            save_if_asked(code, ".spv")
            self._pipelines[shader.code] = self.compile(code, shader.name, cache=cache)
        return self._pipelines[shader.code]

    def compile(self, code: bytes, name: str, *, cache: bool = False) -> Any:
        vk, device = vulkan(), self._device
        key = store.digest((self._adapter.cache_id, self._adapter.driver, _digest(code)))
        path, saved = next(store.read(key), (None, b"")) if cache else (None, b"")
        doing = f"compiling {name} (TILERY_SAVE_SHADERS=FOLDER keeps the shader)"
        with translated_errors(doing):
            source = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
            module = vk.vkCreateShaderModule(device, source, None)
            initial = vk.VkPipelineCacheCreateInfo(
                initialDataSize=len(saved), pInitialData=vk.ffi.from_buffer(saved)
            )
            driver_cache = vk.vkCreatePipelineCache(device, initial, None)
            try:
                stage = vk.VkPipelineShaderStageCreateInfo(
                    stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName="main"
                )
                info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
                pipeline = vk.vkCreateComputePipelines(device, driver_cache, 1, [info], None)[0]
                if path:
                    store.mark_used(path)
                elif cache:
                    store.write(key, key, "pipeline", self._contents(driver_cache))
                return pipeline
            finally:
                vk.vkDestroyPipelineCache(device, driver_cache, None)
                vk.vkDestroyShaderModule(device, module, None)

    def _contents(self, driver_cache: Any) -> bytes:
        vk = vulkan()
        size = vk.ffi.new("size_t*")
        vk.lib.vkGetPipelineCacheData(self._device, driver_cache, size, vk.ffi.NULL)
        data = vk.ffi.new("char[]", size[0])
        failed = vk.lib.vkGetPipelineCacheData(self._device, driver_cache, size, data)
        return b"" if failed else bytes(vk.ffi.buffer(data, size[0]))


def _adapted(code: bytes, adapter: Adapter) -> bytes:
    """Return the shader, with subnormals and IEEE's rounding if the device offers them.

    lavapipe loads from an address that all invocations share even when none gets that far, as
    after a failed check. So there, a specialisation constant makes every address seem to differ.
    """
    module = spirv.read(code)
    is_software = adapter.kind == "software"
    instructions = [
        found.with_operands(1) if is_software and found.op == "OpSpecConstant" else found
        for found in module.instructions
    ]
    widths = {found.operands[0] for found in instructions if found.op == "OpTypeFloat"}
    last = max(n for n, found in enumerate(instructions) if found.op == "OpExecutionMode")
    mode = instructions[last]
    controls = {
        "DenormPreserve": adapter.keeps_subnormals & widths,
        "RoundingModeRTE": adapter.rounds_to_even & widths,
    }
    capabilities = []
    for name, offered in controls.items():
        number = enumerant("ExecutionMode", name)
        instructions[last:last] = (mode.spliced(1, 5, number, width) for width in sorted(offered))
        capabilities += [enumerant("Capability", name)] * bool(offered)
    declared = (spirv.Instruction("OpCapability", (number,)) for number in capabilities)
    return spirv.write(replace(module, instructions=(*declared, *instructions)))


def _digest(code: bytes) -> str:
    return blake2b(code).hexdigest()
