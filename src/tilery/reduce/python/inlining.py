"""Finds definitions to put where they are used. The test catches a wrong guess."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tilery.reduce.python.edits import Edit, applied, changed, nodes
from tilery.reduce.python.statements import FUNCTIONS, blocks, read_names, without_return


def _reads(name: str, *roots: ast.AST) -> list[ast.Name]:
    found = (node for root in roots for node in nodes(root) if isinstance(node, ast.Name))
    return [node for node in found if node.id == name and isinstance(node.ctx, ast.Load)]


def _calls(tree: ast.Module, name: str) -> list[ast.Call]:
    calls = (node for node in nodes(tree) if isinstance(node, ast.Call))
    return [
        call for call in calls if getattr(call.func, "id", getattr(call.func, "attr", 0)) == name
    ]


def _arguments(call: ast.Call) -> list[ast.expr]:
    """Return a call's arguments. A call through an attribute is taken to be a method's."""
    return [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args


def inline_variables(tree: ast.Module) -> Iterator[Edit]:
    for block in (block for node in nodes(tree) for block in blocks(node)):
        for index, statement in enumerate(block):
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    if reads := _reads(name, *block[index + 1 :]):
                        yield {statement: [], **{read: [value] for read in reads}}


def inline_functions(tree: ast.Module) -> Iterator[Edit]:
    """Replace the only call of a function by its body."""
    statements = [node for node in nodes(tree) if isinstance(node, ast.stmt)]
    for function in statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        calls = _calls(tree, function.name)
        if len(calls) != 1 or calls[0] in nodes(function):
            continue
        call = calls[0]
        caller = [statement for statement in statements if call in nodes(statement)][-1]
        given = _bound(function.args, call)
        uses: Edit = {
            read: [given[name]] for name in given for read in _reads(name, *function.body)
        }
        assignments = [ast.Assign([ast.Name(name, ast.Store())], given[name]) for name in given]
        substituted = applied(ast.Module(function.body, []), [uses]).body
        for *body, last in substituted, [*assignments, *function.body]:
            if isinstance(last, ast.Return) and last.value:
                yield {function: [], caller: [*body, caller], call: [last.value]}
            yield {function: [], caller: [*body, without_return(last)]}


def _bound(parameters: ast.arguments, call: ast.Call) -> dict[str, ast.expr]:
    names = [parameter.arg for parameter in parameters.posonlyargs + parameters.args]
    given = dict(zip(reversed(names), reversed(parameters.defaults), strict=False))
    given |= zip(names, _arguments(call), strict=False)
    return given | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


def remove_parameters(tree: ast.Module) -> Iterator[Edit]:
    """Remove a parameter that the body never reads, and the arguments for it."""
    for function in nodes(tree):
        if not isinstance(function, (*FUNCTIONS, ast.Lambda)):
            continue
        parameters, read = function.args, read_names(function)
        calls = _calls(tree, getattr(function, "name", ""))
        positional = parameters.posonlyargs + parameters.args
        defaults = dict(zip(reversed(positional), reversed(parameters.defaults), strict=False))
        for index, parameter in enumerate(positional):
            is_self = index == 0 and any(isinstance(call.func, ast.Attribute) for call in calls)
            if not read[parameter.arg] and not is_self:
                gone: list[ast.AST] = [parameter]
                gone += [defaults[parameter]] if parameter in defaults else []
                for call in calls:
                    gone += _arguments(call)[index : index + 1]
                    gone += [keyword for keyword in call.keywords if keyword.arg == parameter.arg]
                yield dict.fromkeys(gone, ())
        if parameters.kwonlyargs:
            yield changed(parameters, kwonlyargs=[], kw_defaults=[])
        yield from ({star: []} for star in (parameters.vararg, parameters.kwarg) if star)
