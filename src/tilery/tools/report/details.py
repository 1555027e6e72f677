"""Makes the longer listings, which a report gives on request."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from difflib import get_close_matches

from tilery.analysis.effects import effects
from tilery.api.specialise import compiling
from tilery.backends import llvm
from tilery.ir.printer import show
from tilery.ir.statements import For, If, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import children
from tilery.polyhedral.dependences import Dependence, Dependences
from tilery.polyhedral.scop import Scop
from tilery.polyhedral.translator import OverBudgetError
from tilery.polyhedral.witness import witness
from tilery.schedule.chooser import Choice
from tilery.schedule.directives import text_of
from tilery.tools.report.compilation import Compilation
from tilery.tools.report.places import user_location


def check_name(what: str) -> None:
    if what not in DETAILS and not (what.startswith("ir:") and what != "ir:"):
        raise ValueError(_unknown("detail", what, [*DETAILS, "ir:PASS"]))


def detail(compilation: Compilation, what: str) -> str:
    check_name(what)
    if after := what.partition(":")[2]:
        if after not in compilation.stages:
            raise ValueError(_unknown("pass", after, list(compilation.stages)))
        return show(compilation.stages[after])
    with compiling(compilation.function):
        return DETAILS[what](compilation) or "(none)"


def _unknown(kind: str, name: str, known: list[str]) -> str:
    near = "".join(f" did you mean {found!r}?" for found in get_close_matches(name, known, 1))
    return f"there is no {kind} {name!r};{near} choose from {', '.join(known)}"


def _each_scop(describe: Callable[[Scop], str]) -> Callable[[Compilation], str]:
    return lambda compilation: "\n\n".join(
        f"SCoP at {scop.root.node.loc}\n{describe(scop)}" for scop in compilation.scops
    )


def _dependences(scop: Scop) -> str:
    dependences = Dependences(scop)
    try:
        with scop.around.translator.budget():
            return "\n".join(_dependence(dependences, x) for x in dependences.all) or "none"
    except OverBudgetError:
        return "isl could not find them within its budget"


def _dependence(dependences: Dependences, found: Dependence) -> str:
    distances = []
    for loop in found.source.loops:
        if loop in found.target.loops:
            span = dependences.distances(found, loop.var)
            ends = dict.fromkeys("" if n is None else str(n) for n in (span.least, span.greatest))
            distances.append(f"{loop.name}: {'..'.join(ends) or 'any'}")
    first, second = witness(dependences, found)
    where = f"carried by {found.carrier.name}" if found.carrier else "within an iteration"
    return (
        f"{found.source.name} -> {found.target.name} on {first.array}, {where}, "
        f"distance ({', '.join(distances)})\n"
        f"  {first.iteration} {first.verb} {first.element}, "
        f"then {second.iteration} {second.verb} it"
    )


def _directives(compilation: Compilation) -> str:
    """Return the schedule that each nest was given, outer nests first."""
    chosen = ((x.loc, x.detail) for x in compilation.remarks if isinstance(x.detail, Choice))
    return "\n".join(
        f"line {place.line if (place := user_location(loc)) else '?'}, {choice}"
        for loc, choice in chosen
        if text_of(choice.schedule)
    )


def _schedule(compilation: Compilation) -> str:
    return "\n".join(line for f in compilation.planned.functions for line in _outline(f.body))


def _outline(stmt: Stmt) -> Iterator[str]:
    """Yield the new loops, and which iteration of which line runs in them."""
    if isinstance(stmt, Store) and stmt.loc and stmt.variables:
        values = ", ".join(f"{name}={show(value)}" for name, value in stmt.variables)
        yield f"line {stmt.loc.line} ({values})"
    if isinstance(stmt, Let) and stmt.var.type == INDEX and not effects(stmt).reads:
        yield show(stmt)
    parts = [stmt.then] if isinstance(stmt, If) and stmt.guard else children(stmt)
    inner = (line for part in parts if isinstance(part, Stmt) for line in _outline(part))
    if isinstance(stmt, For):
        yield show(stmt).partition("\n")[0]
        inner = (f"    {line}" for line in inner)
    yield from inner


def _assembly(compilation: Compilation) -> str:
    options = compilation.options
    return llvm.assembly(options.target.compile_shaders(compilation.final), options.cpu)


def _llvm(compilation: Compilation) -> str:
    options = compilation.options
    return llvm.listing(options.target.compile_shaders(compilation.final), options.cpu)


def _shaders(compilation: Compilation) -> str:
    return compilation.options.target.shader_listing(compilation.final)


DETAILS: dict[str, Callable[[Compilation], str]] = {
    "scop": _each_scop(str),
    "dependences": _each_scop(_dependences),
    "directives": _directives,
    "schedule": _schedule,
    "loops": lambda compilation: show(compilation.planned),
    "ir": lambda compilation: show(compilation.final),
    "llvm": _llvm,
    "assembly": _assembly,
    "shader": _shaders,
}
