"""Writes a call of a kernel as a script that needs nothing but NumPy and Tilery."""

from __future__ import annotations

import linecache
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from types import FunctionType
from typing import Any, cast

import numpy as np

from tilery.api.kernel import Kernel
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.options import Options, Tuning
from tilery.reduce.kernel.literals import Literals
from tilery.runtime.threads import limits
from tilery.targets import named_target
from tilery.targets.cpu import host_cpu, named_cpu, runnable_models
from tilery.tools.checking.findings import Finding
from tilery.tools.checking.outcome import KernelCall
from tilery.tools.checking.trial import SECONDS, trial
from tilery.types import signatures_of


@dataclass(frozen=True)
class Case:
    code: str  # This defines the undecorated function and what it uses.
    name: str
    args: tuple[Any, ...]
    options: Options
    threads: int = 1
    splits: bool = False  # This is true under `jit`, and false under `njit`.
    data: Mapping[str, Any] = field(default_factory=dict)  # These are the function's globals.
    raising: tuple[str, ...] = ()  # `np.errstate` makes these kinds of error raise.

    def script(self) -> str:
        literals = Literals((self.args, *self.data.values()), "data_")
        values = [f"{name} = {literals.of(value)}" for name, value in self.data.items()]
        values.append(f"arguments = {literals.of(self.args)}")
        imports, compiled = self._decoration()
        check = "print(tilery.check(compiled, *arguments))"
        if modes := ", ".join(f'{kind}="raise"' for kind in self.raising):
            check = f"with np.errstate({modes}):\n        {check}"
        parts = [
            "\n".join(["import numpy as np", "import tilery", *imports]),
            "\n".join([*literals.lines, *values]),
            self.code.strip(),
            f"compiled = {compiled}",
            f'if __name__ == "__main__":\n    {check}',
        ]
        return "\n\n".join(parts) + "\n"

    def finding(self, seconds: float = SECONDS) -> Finding:
        return self.finding_of(self.script(), seconds)

    def finding_of(self, script: str, seconds: float, *, must_return: bool = False) -> Finding:
        """Judge this case's script, or a smaller one."""

        def prepare() -> KernelCall:
            limits().process = self.threads
            scope = run_script(script)
            return KernelCall(scope["compiled"], scope["arguments"], must_return=must_return)

        return trial(prepare, seconds)

    def _decoration(self) -> tuple[list[str], str]:
        options = self.options
        chosen = _changed(options, Options(options.cpu, tuning=options.tuning, signatures=()))
        signatures = chosen.pop("signatures", None)
        target = chosen.pop("target", None)
        chosen.pop("undo", None)  # `jit` sets this itself, and takes no such keyword.
        keywords = "".join(f", {name}={value!r}" for name, value in chosen.items())
        if options.tuning == Tuning() and options.cpu == host_cpu():
            first = f"{list(map(repr, signatures))}, " if signatures else ""
            keywords += f", target={target.name!r}" if target else ""
            decorator = "jit" if self.splits else "njit"
            return [], f"tilery.{decorator}({first}cache=False{keywords})({self.name})"
        cpu = next((name for name in runnable_models() if named_cpu(name) == options.cpu), "host")
        tuning = ", ".join(f"{k}={v!r}" for k, v in _changed(options.tuning, Tuning()).items())
        kernel = SplittingKernel if self.splits else Kernel
        imports = [_import_of(name) for name in (named_cpu, kernel, Options, Tuning)]
        if target:
            imports.append(_import_of(named_target))
            keywords += f", target=named_target({target.name!r})"
        if signatures:
            imports.append(_import_of(signatures_of))
            keywords += f", signatures=signatures_of({list(map(repr, signatures))})"
        made = f"Options(named_cpu({cpu!r}){keywords}, tuning=Tuning({tuning}))"
        return imports, f"{kernel.__name__}({self.name}, {made})"


def _import_of(value: Any) -> str:
    return f"from {value.__module__} import {value.__name__}"


def _changed(value: Any, default: Any) -> dict[str, Any]:
    names = (field.name for field in fields(value))
    return {
        name: getattr(value, name) for name in names if vars(value)[name] != vars(default)[name]
    }


def run_script(script: str, file: str = "<case>") -> dict[str, Any]:
    """Return the script's globals. The compiler finds its source under the name of the file."""
    linecache.cache[file] = (len(script), None, script.splitlines(keepends=True), file)
    scope: dict[str, Any] = {"__name__": "case"}
    exec(compile(script, file, "exec", dont_inherit=True), scope)
    return scope


@cache
def warm_up() -> None:
    """Load the whole compiler in this process, once, so that each child starts with it."""
    Kernel(cast(FunctionType, _exercise), Options(host_cpu(), parallel=False))(np.zeros((2, 2)))


def _exercise(a: Any) -> Any:
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] += i
    return a + 1
