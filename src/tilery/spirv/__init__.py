"""Reads, writes, builds, prints and analyses SPIR-V modules."""

from tilery.spirv.builder import Builder
from tilery.spirv.flow import Dominators, FlowGraph
from tilery.spirv.index import Block, Function, Index, Use
from tilery.spirv.module import FormatError, Id, Instruction, Module, write
from tilery.spirv.printer import show
from tilery.spirv.reader import read

__all__ = [
    "Block",
    "Builder",
    "Dominators",
    "FlowGraph",
    "FormatError",
    "Function",
    "Id",
    "Index",
    "Instruction",
    "Module",
    "Use",
    "read",
    "show",
    "write",
]
