"""Builds a function with a compiler that works ahead of time: clang, with Polly, or Pythran.

Each builds at the first call, since it needs the arguments' types. clang takes Debian's `clang-19`,
`libpolly-19-dev` and `libomp-19-dev`. Pythran takes a C++ compiler.
"""

import ast
import ctypes
import importlib.util
import inspect
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import FunctionType

import numpy as np

from benchmarks.c_source import c_source

_NATIVE = ["-O3", "-march=native", "-fopenmp"]
_POLLY = ["-polly", "-polly-parallel", "-polly-omp-backend=LLVM", "-polly-vectorizer=stripmine"]


def at_first_call(build: Callable[[Path, tuple], Callable]) -> Callable:
    """Return a function that calls `build` with a scratch folder once, and then runs its result."""
    built = None

    def run(*args: object) -> object:
        nonlocal built
        if built is None:
            with tempfile.TemporaryDirectory() as folder:
                built = build(Path(folder), args)
        return built(*args)

    return run


def clang(function: FunctionType, *, polly: bool) -> Callable:
    """Compile with `-ffast-math`, without which clang vectorises no sum of floats."""
    flags = [*_NATIVE, "-ffast-math", "-fveclib=libmvec", "-shared", "-fPIC"]
    flags += [word for flag in _POLLY * polly for word in ("-mllvm", flag)]

    def build(folder: Path, args: tuple) -> Callable:
        arguments = inspect.signature(function).bind(*args).arguments
        (folder / "kernel.c").write_text(c_source(_definition(function), arguments))
        _run(folder, "clang-19", *flags, "kernel.c", "-o", "kernel.so", "-lm")
        kernel = ctypes.CDLL(str(folder / "kernel.so")).kernel
        kernel.restype = None
        return lambda *args: kernel(*(word for value in args for word in _c_arguments(value)))

    return at_first_call(build)


def pythran(function: FunctionType) -> Callable:
    name = function.__name__

    def build(folder: Path, args: tuple) -> Callable:
        export = f"# pythran export {name}({', '.join(map(_pythran_type, args))})"
        definitions = (ast.unparse(_definition(found)) for found in _with_callees(function))
        source = [export, "import math", "import numpy as np", *definitions]
        (folder / f"{name}.py").write_text("\n".join(source))
        _run(folder, sys.executable, "-m", "pythran.run", *_NATIVE, "-DUSE_XSIMD", f"{name}.py")
        spec = importlib.util.spec_from_file_location(name, next(folder.glob("*.so")))
        return getattr(importlib.util.module_from_spec(spec), name)

    return at_first_call(build)


def _run(folder: Path, *command: str) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def _definition(function: FunctionType) -> ast.FunctionDef:
    (definition,) = ast.parse(inspect.getsource(function)).body
    definition.decorator_list.clear()
    return definition


def _with_callees(function: FunctionType) -> list[FunctionType]:
    found = [function]
    for caller in found:
        named = map(caller.__globals__.get, caller.__code__.co_names)
        found += [f for f in named if isinstance(f, FunctionType) and f not in found]
    return found


def _c_arguments(value: object) -> list[object]:
    if isinstance(value, np.ndarray):
        return [*map(ctypes.c_long, value.shape), ctypes.c_void_p(value.ctypes.data)]
    return [ctypes.c_long(value) if isinstance(value, int) else ctypes.c_double(value)]


def _pythran_type(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{','.join(':' * value.ndim)}]"
    return type(value).__name__
