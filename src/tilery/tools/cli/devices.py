"""List the Vulkan devices and their abilities."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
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
    try:
        _compile(options.compile) if options.compile else _list()
    except DeviceError as error:
        sys.exit(f"tilery: {error}")


def _list() -> None:
    from tilery.runtime.device.vulkan import adapters

    found = adapters.adapters(adapters.open_instance())
    for adapter in found:
        largest = adapter.largest_allocation >> 20
        print(f"{adapter.number}: {adapter.name}")
        subnormals = (f"float{bits}" for bits in sorted(adapter.keeps_subnormals))
        facts = {
            "kind": adapter.kind,
            "driver": adapter.driver,
            "memory": f"{adapter.memory >> 20:,} MiB; {largest:,} for an array",
            "abilities": ", ".join(sorted(adapter.abilities)),
            "subnormals": ", ".join(subnormals) or "may be flushed to zero",
        }
        for name, fact in ({"unusable": adapter.problem} if adapter.problem else facts).items():
            print(f"   {name + ':':12}{fact}")
    print(f"Kernels run on device {adapters.choose(found).number}. TILERY_DEVICE picks another.")


def _compile(path: Path) -> None:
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
