"""Learns what a script executes, and the values that it computes, from a run of the user's test.

Only the test knows how the script is to be run, or whether it may be run at all. So the test is
given a probe: a copy of the script that records itself. A statement becomes, in outline:

    y = f(x + 1)    ->    note(0)
                          y = note(1, f(note(2, note(3, x) + 1))) if on[1] else f(x + 1)
"""

from __future__ import annotations

import ast
import inspect
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from tilery.reduce.judge import Test
from tilery.reduce.python import recorder
from tilery.reduce.python.edits import applied, nodes, with_fields
from tilery.reduce.python.names import bound_names, needed_by
from tilery.reduce.python.statements import FUNCTIONS, read_names
from tilery.reduce.python.trace import Trace, Visit

_RECORDER = "__recorder__"
_VISIT = re.compile(r"^(\d+) (\d+) (\S*) (.*)\n", re.MULTILINE)
_UNEVALUATED = ("annotation", "returns", "pattern", "type_params")


def trace_of(tree: ast.Module, test: Test) -> Trace:
    """Return what the test's run of the script does. The trace is empty if it makes none."""
    trace, is_faithful = _probed(tree, test, ())
    if trace.times and not is_faithful and (compiled := _maybe_compiled(tree)):
        second, is_faithful = _probed(tree, test, compiled)
        return second if is_faithful else trace
    return trace


def _probed(tree: ast.Module, test: Test, spared: Collection[ast.AST]) -> tuple[Trace, bool]:
    """Return the trace of one run, and whether the test found that run interesting."""
    with tempfile.TemporaryDirectory(prefix="tilery-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "trace")
        path.touch()
        probe = _Probe(spared)
        try:
            text = probe.text(tree, path)
        except (RecursionError, ValueError):
            return Trace(), False
        is_interesting = test(text.encode()).interesting
        lines = _VISIT.findall(path.read_text("ascii", "replace"))
    visits: dict[int, list[Visit]] = defaultdict(list)
    for site, time, identity, text in lines:
        visits[int(site)].append(Visit(int(time), identity, text))
    return Trace({node: visits[site] for site, node in enumerate(probe.sites)}), is_interesting


def _maybe_compiled(tree: ast.Module) -> set[ast.AST]:
    """Return the functions that another package may read, as `njit` does, and their helpers."""
    packages: set[str] = set()
    for node in nodes(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            if module.partition(".")[0] not in sys.stdlib_module_names:
                packages |= bound_names(node)
    functions = [node for node in nodes(tree) if isinstance(node, FUNCTIONS)]
    handed = {
        argument.id
        for call in nodes(tree)
        if isinstance(call, ast.Call) and packages & read_names(call.func).keys()
        for argument in call.args
        if isinstance(argument, ast.Name)
    }
    roots = [
        function
        for function in functions
        if function.name in handed
        or any(packages & read_names(it).keys() for it in function.decorator_list)
    ]
    return {*roots, *needed_by(roots, functions)}


class _Probe:
    def __init__(self, spared: Collection[ast.AST]) -> None:
        self.sites: list[ast.AST] = []
        self._spared = spared

    def text(self, tree: ast.Module, path: Path) -> str:
        """Return the probe. It ends with the script as comments, for a test that searches it."""
        count = max((n for n, s in enumerate(tree.body, 1) if _is_future(s)), default=0)
        count = count or int(ast.get_docstring(tree) is not None)
        body = self._block(tree.body[count:]) or [ast.Pass()]
        made = f"scope['Recorder']({str(path)!r}, {len(self.sites)}, {_numpy(tree)!r})"
        run = f"exec({inspect.getsource(recorder)!r}, scope)"
        start = ast.parse(f"{_RECORDER} = (lambda scope: {run} or {made})({{}})").body
        guarded = ast.Try(body, [], [], ast.parse(f"{_RECORDER}.flush()").body)
        probe = applied(ast.Module([*tree.body[:count], *start, guarded], []), [])
        comments = (f"# {line}" for line in ast.unparse(tree).splitlines())
        return "\n".join([ast.unparse(probe), "", *comments, ""])

    def _site(self, node: ast.AST) -> int:
        self.sites.append(node)
        return len(self.sites) - 1

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for statement in block:
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
                found.append(statement)  # A docstring must stay first.
                continue
            found.append(self._visit(statement))
            found.append(statement if statement in self._spared else self._statement(statement))
        return found

    def _visit(self, node: ast.AST, *value: ast.expr) -> ast.stmt:
        site = self._site(node)
        return ast.If(_is_on(site), [ast.Expr(_note(site, *value))], [])

    def _statement(self, statement: ast.stmt) -> ast.stmt:
        fields = dict(self._fields(statement, are_roots=True))
        if isinstance(statement, FUNCTIONS):
            given = statement.args
            parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs]
            notes = [self._visit(parameter, ast.Name(parameter.arg)) for parameter in parameters]
            body, start = fields["body"], int(ast.get_docstring(statement) is not None)
            assert isinstance(body, list)
            body[start:start] = notes
        return with_fields(statement, **fields)

    def _fields(self, node: ast.AST, *, are_roots: bool) -> Iterator[tuple[str, object]]:
        for name, value in ast.iter_fields(node):
            if name in _UNEVALUATED:
                yield name, value
            elif isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                yield name, self._block(value)
            elif isinstance(value, list):
                yield name, [self._part(item, node, is_root=are_roots) for item in value]
            else:
                yield name, self._part(value, node, is_root=are_roots)

    def _part(self, node: object, parent: ast.AST, *, is_root: bool) -> object:
        """Return the node with its values noted. A root has a plain twin for when it is hot."""
        if not isinstance(node, ast.AST) or isinstance(node, ast.Constant):
            return node
        is_noted = _is_value(node, parent)
        repeats = isinstance(node, ast.Lambda) or hasattr(node, "generators")
        fields = self._fields(node, are_roots=repeats or (is_root and not is_noted))
        new = with_fields(node, **dict(fields))
        if not (is_noted and isinstance(new, ast.expr) and isinstance(node, ast.expr)):
            return new
        site = self._site(node)
        return ast.IfExp(_is_on(site), _note(site, new), node) if is_root else _note(site, new)


def _is_value(node: ast.AST, parent: ast.AST) -> bool:
    """Return whether this is an expression that a call could take the place of."""
    if not isinstance(node, ast.expr) or isinstance(node, ast.Starred | ast.Slice):
        return False
    if isinstance(node, ast.Tuple) and any(isinstance(item, ast.Slice) for item in node.elts):
        return False
    if isinstance(parent, ast.JoinedStr) or type(parent).__name__ == "TemplateStr":
        return False
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return is_read and all(getattr(parent, it, None) is not node for it in ("func", "format_spec"))


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _numpy(tree: ast.Module) -> str:
    """Return an expression for NumPy: the script's own name for it, if it has one."""
    aliases = (alias for it in tree.body if isinstance(it, ast.Import) for alias in it.names)
    names = (alias.asname or alias.name for alias in aliases if alias.name == "numpy")
    return next(filter(str.isascii, names), "__import__('numpy')")


def _is_on(site: int) -> ast.expr:
    return ast.Subscript(ast.Attribute(ast.Name(_RECORDER), "on"), ast.Constant(site))


def _note(site: int, *value: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(_RECORDER), "note"), [ast.Constant(site), *value], [])
