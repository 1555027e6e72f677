"""List the GPUs of each target, and their abilities."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path

from tilery.errors import DeviceError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--compile",
        type=Path,
        metavar="SHADER",
        help="have the driver compile a shader that TILERY_SAVE_SHADERS kept",
    )
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> None:
    if not (path := options.compile):
        _list()
        return
    try:
        _compile_ptx(path) if path.suffix == ".ptx" else _compile_spirv(path)
    except DeviceError as error:
        sys.exit("\n".join([f"tilery: {error}", *getattr(error, "__notes__", ())]))


def _list() -> None:
    is_any_usable = False
    for target, show in {"cuda": _list_cuda, "vulkan": _list_vulkan}.items():
        print(f'target="{target}"')
        try:
            print(f"  Kernels run on device {show()}. TILERY_DEVICE picks another.")
            is_any_usable = True
        except DeviceError as error:
            print(f"  It cannot be used: {error}")
    if not is_any_usable:
        sys.exit("tilery: no GPU can be used")


def _list_cuda() -> int:
    """Print the devices, and return the number of the one that is chosen."""
    from tilery.runtime.device.cuda import adapters

    found = adapters.adapters()
    for adapter in found:
        facts = {
            "driver": adapter.driver,
            "memory": f"{adapter.memory >> 20:,} MiB",
            "capability": "{}.{}".format(*adapter.capability),
            "processors": str(adapter.multiprocessors),
        }
        _print(f"{adapter.number}: {adapter.name}", adapter.problem, facts)
    return adapters.choose(found).number


def _list_vulkan() -> int:
    """Print the devices, and return the number of the one that is chosen."""
    from tilery.runtime.device.vulkan import adapters

    found = adapters.adapters(adapters.open_instance())
    for adapter in found:
        largest = adapter.largest_allocation >> 20
        subnormals = (f"float{bits}" for bits in sorted(adapter.keeps_subnormals))
        facts = {
            "kind": adapter.kind,
            "driver": adapter.driver,
            "memory": f"{adapter.memory >> 20:,} MiB; {largest:,} for an array",
            "abilities": ", ".join(sorted(adapter.abilities)),
            "subnormals": ", ".join(subnormals) or "may be flushed to zero",
        }
        _print(f"{adapter.number}: {adapter.name}", adapter.problem, facts)
    return adapters.choose(found).number


def _print(title: str, problem: str, facts: Mapping[str, str]) -> None:
    print(f"  {title}")
    for name, fact in ({"unusable": problem} if problem else facts).items():
        print(f"     {name + ':':12}{fact}")


def _compile_ptx(path: Path) -> None:
    from tilery.runtime.device.cuda.device import CudaDevice

    CudaDevice().compile(path.read_bytes(), str(path))


def _compile_spirv(path: Path) -> None:
    from tilery import spirv
    from tilery.runtime.device.connection import exclusive
    from tilery.runtime.device.vulkan.device import VulkanDevice
    from tilery.targets.vulkan import VULKAN

    try:
        code = spirv.write(spirv.read(path.read_bytes()))
    except spirv.FormatError as error:
        sys.exit(f"tilery: {path}: {error}")
    with exclusive(VULKAN) as device:
        assert isinstance(device, VulkanDevice)
        device.pipelines.compile(code, str(path))
