"""Writes a function of the `loops` suite as the C that a programmer would write for it.

An array becomes a `restrict` variable-length array, which its extents precede as parameters.
"""

import ast

import numpy as np

TYPES = {"float64": "double", "float32": "float", "int64": "long", "int32": "int"}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.LShift: "<<"}
_FUNCTIONS = {
    "abs": "fabs",
    "min": "LESSER",
    "math.exp": "exp",
    "math.sqrt": "sqrt",
    "np.float32": "(float)",
}
_HEADER = """\
#include <math.h>
#include <stdlib.h>
#define LESSER(x, y) ({ __auto_type x_ = (x); __auto_type y_ = (y); y_ < x_ ? y_ : x_; })
static void release(void *array) { free(*(void **)array); }
"""


def c_source(function: ast.FunctionDef, arguments: dict[str, object]) -> str:
    """Return C that defines `kernel`. Raise NotImplementedError for Python beyond plain loops."""
    parameters = []
    for name, value in arguments.items():
        extents = [_extent(name, axis) for axis in range(np.ndim(value))]
        axes = "".join(f"[{extent}]" for extent in extents).replace("[", "[restrict ", 1)
        parameters += [f"long {extent}" for extent in extents]
        parameters.append(f"{TYPES[np.asarray(value).dtype.name]} {name}{axes}")
    return f"{_HEADER}void kernel({', '.join(parameters)}) {_block(function.body, {*arguments})}\n"


def _extent(array: str, axis: int) -> str:
    return f"{array}_extent{axis}"


def _block(body: list[ast.stmt], outer: set[str]) -> str:
    declared = set(outer)
    return "\n".join(["{", *(_statement(node, declared) for node in body), "}"])


def _statement(node: ast.stmt, declared: set[str]) -> str:
    match node:
        case ast.For(ast.Name(counter), ast.Call(ast.Name("range"), bounds), body):
            given = [_expression(bound) for bound in bounds]
            start, stop, step = (["0"] * (len(given) == 1) + given + ["1"])[:3]
            test = f"{counter} {'>' if step.startswith('(-') else '<'} {stop}"
            header = f"for (long {counter} = {start}; {test}; {counter} += {step})"
            return f"{header} {_block(body, declared)}"
        case ast.Assign([ast.Tuple(names)], ast.Attribute(ast.Name(array), "shape")):
            extents = (f"{name.id} = {_extent(array, axis)}" for axis, name in enumerate(names))
            return f"long {', '.join(extents)};"
        case ast.Assign(
            [ast.Name(name)], ast.Call(ast.Attribute(_, "empty"), [ast.Tuple(shape), dtype])
        ):
            rows, *others = map(_expression, shape)
            axes = "".join(f"[{extent}]" for extent in others)
            return (
                f"__attribute__((cleanup(release))) void *{name}_memory = "
                f"malloc({rows} * sizeof({TYPES[dtype.attr]}{axes}));\n"
                f"{TYPES[dtype.attr]} (*restrict {name}){axes} = {name}_memory;"
            )
        case ast.Assign([ast.Name(name)], value) if name not in declared:
            declared.add(name)
            return f"__auto_type {name} = {_expression(value)};"
        case ast.Assign([target], value):
            return f"{_expression(target)} = {_expression(value)};"
        case ast.AugAssign(target, operator, value) if type(operator) in _OPERATORS:
            return f"{_expression(target)} {_OPERATORS[type(operator)]}= {_expression(value)};"
    raise NotImplementedError(ast.unparse(node))


def _expression(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int() as value):
            return f"{value}L"
        case ast.Constant(float() as value):
            return value.hex()
        case ast.UnaryOp(ast.USub(), operand):
            return f"(-{_expression(operand)})"
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return f"({_expression(left)} {_OPERATORS[type(operator)]} {_expression(right)})"
        case ast.Subscript(ast.Attribute(ast.Name(array), "shape"), ast.Constant(axis)):
            return _extent(array, axis)
        case ast.Subscript(ast.Name(array), index):
            indices = index.elts if isinstance(index, ast.Tuple) else [index]
            return array + "".join(f"[{_expression(item)}]" for item in indices)
        case ast.Call(callee, operands) if name := _FUNCTIONS.get(ast.unparse(callee)):
            return f"{name}({', '.join(map(_expression, operands))})"
    raise NotImplementedError(ast.unparse(node))
