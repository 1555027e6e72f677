"""List the machine's Vulkan devices with their abilities, and choose one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from tilery.errors import DeviceError
from tilery.runtime.device.choice import allowed
from tilery.runtime.device.vulkan.api import NO_DRIVER, translated_errors, vulkan

API_VERSION = (1, 2)
OLDEST_LAVAPIPE = 26  # Mesa 22 ends loops after 65,535 iterations; none in between was tried
# These are in the order of Vulkan's enumeration.
_KINDS = ("other", "integrated GPU", "discrete GPU", "virtual GPU", "software")
_PREFERENCE = ("discrete GPU", "integrated GPU", "virtual GPU", "other", "software")

# Each ability is a set of features, by the suffix of the structure that holds them.
ABILITIES: dict[str, dict[str, tuple[str, ...]]] = {
    "int64": {"": ("shaderInt64",)},
    "buffer addresses": {"Vulkan12": ("bufferDeviceAddress",)},
    "float64": {"": ("shaderFloat64",)},
    "int16": {"": ("shaderInt16",), "Vulkan11": ("storageBuffer16BitAccess",)},
    "int8": {"Vulkan12": ("shaderInt8", "storageBuffer8BitAccess")},
}
_ESSENTIAL = ("int64", "buffer addresses", "float32")


@dataclass(frozen=True)
class Adapter:
    handle: Any
    number: int
    name: str
    kind: str
    driver: str = ""
    problem: str = ""  # This says why Tilery cannot use it.
    abilities: frozenset[str] = frozenset()
    keeps_subnormals: frozenset[int] = frozenset()  # It keeps them for floats of these widths.
    rounds_to_even: frozenset[int] = frozenset()
    memory: int = 0
    largest_allocation: int = 0
    max_groups: tuple[int, ...] = ()  # This is for one dispatch, along each axis.
    compute_family: int = 0
    cache_id: bytes = b""
    max_workgroup_size: int = 0
    shared_bytes: int = 0
    subgroup_size: int = 1  # It is 1 unless a compute shader's subgroups can exchange values.


def open_instance() -> Any:
    vk = vulkan()
    with translated_errors("starting Vulkan"):
        offered = {x.extensionName for x in vk.vkEnumerateInstanceExtensionProperties(None)}
        # Without this extension, MoltenVK stays hidden.
        portability = offered & {"VK_KHR_portability_enumeration"}
        application = vk.VkApplicationInfo(
            pEngineName="Tilery", apiVersion=vk.VK_MAKE_VERSION(*API_VERSION, 0)
        )
        info = vk.VkInstanceCreateInfo(
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR * bool(portability),
            pApplicationInfo=application,
            ppEnabledExtensionNames=list(portability),
        )
        return vk.vkCreateInstance(info, None)


def adapters(instance: Any) -> list[Adapter]:
    vk = vulkan()
    with translated_errors("listing the devices"):
        try:
            handles = list(vk.vkEnumeratePhysicalDevices(instance))
        except vk.VkErrorInitializationFailed:  # The drivers found no hardware of theirs.
            handles = []
        if not handles:
            raise DeviceError(NO_DRIVER)
        return [_describe(handle, number) for number, handle in enumerate(handles)]


def choose(found: list[Adapter]) -> Adapter:
    """Return the best adapter that TILERY_DEVICE, a number or a part of a name, allows.

    Raises DeviceError if none matches, or if the best cannot be used.
    """
    best = min(allowed(found), key=lambda x: (bool(x.problem), _PREFERENCE.index(x.kind)))
    if best.problem:
        raise DeviceError(f"{best.name} cannot be used: {best.problem}")
    return best


def feature_chain(enabled: frozenset[str] = frozenset()) -> dict[str, Any]:
    """Return linked structures, with these abilities' features turned on. The head is at ""."""
    vk = vulkan()
    newest = vk.VkPhysicalDeviceVulkan12Features()
    middle = vk.VkPhysicalDeviceVulkan11Features(pNext=newest)
    chain = {"Vulkan12": newest, "Vulkan11": middle, "": vk.VkPhysicalDeviceFeatures2(pNext=middle)}
    for ability in enabled & ABILITIES.keys():
        for part, names in ABILITIES[ability].items():
            for name in names:
                setattr(_flags(chain, part), name, True)
    return chain


def _flags(chain: dict[str, Any], part: str) -> Any:
    return chain[part] if part else chain[part].features


def _describe(handle: Any, number: int) -> Adapter:
    vk = vulkan()
    basic = vk.vkGetPhysicalDeviceProperties(handle)
    name, kind = basic.deviceName, _KINDS[basic.deviceType]
    if basic.apiVersion < vk.VK_MAKE_VERSION(*API_VERSION, 0):
        return Adapter(handle, number, name, kind, problem="its driver is older than Vulkan 1.2")
    newest = vk.VkPhysicalDeviceVulkan12Properties()
    middle = vk.VkPhysicalDeviceVulkan11Properties(pNext=newest)
    vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=middle))
    chain = feature_chain()
    vk.vkGetPhysicalDeviceFeatures2(handle, chain[""])

    def widths(control: str) -> frozenset[int]:
        return frozenset(n for n in (32, 64) if getattr(newest, f"shader{control}Float{n}"))

    def optional(control: str, independence: int) -> frozenset[int]:
        """Return the widths that can use a mode. Where they must agree, both must have it."""
        is_free = independence != vk.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE
        return widths(control) if is_free or len(widths(control)) == 2 else frozenset()

    abilities = {"float32"} | {
        ability
        for ability, parts in ABILITIES.items()
        if all(getattr(_flags(chain, part), n) for part, names in parts.items() for n in names)
    }
    abilities -= {f"float{n}" for n in {32, 64} - widths("SignedZeroInfNanPreserve")}
    driver, version = (vk.ffi.string(x).decode() for x in (newest.driverName, newest.driverInfo))
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(handle)
    computing = [n for n, x in enumerate(families) if x.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
    missing = [x for x in _ESSENTIAL if x not in abilities] + ["compute queues"] * (not computing)
    memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
    heaps = [memory.memoryHeaps[n] for n in range(memory.memoryHeapCount)]
    limits = basic.limits
    can_exchange = (
        middle.subgroupSupportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
        and middle.subgroupSupportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
    )
    return Adapter(
        handle,
        number,
        name,
        kind,
        f"{driver} {version}",
        known_fault(driver, version) or (f"it lacks {', '.join(missing)}" if missing else ""),
        frozenset(abilities),
        optional("DenormPreserve", newest.denormBehaviorIndependence),
        optional("RoundingModeRTE", newest.roundingModeIndependence),
        max(heap.size for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT),
        middle.maxMemoryAllocationSize,
        tuple(limits.maxComputeWorkGroupCount),
        min(computing, default=0),
        bytes(basic.pipelineCacheUUID),
        min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
        limits.maxComputeSharedMemorySize,
        middle.subgroupSize if can_exchange else 1,
    )


def known_fault(driver: str, version: str) -> str:
    """Return why a driver gives wrong results, or "" if it is not known to."""
    mesa = re.match(r"Mesa (\d+)", version)
    if driver == "llvmpipe" and mesa and int(mesa[1]) < OLDEST_LAVAPIPE:
        return (
            f"lavapipe before Mesa {OLDEST_LAVAPIPE} can end long loops early, without an error, "
            f"and this is {version}. conda-forge's mesa-lavapipe is new enough"
        )
    return ""
