"""Making new modules."""

import pytest

from tests.support.programs import tool
from tilery import spirv
from tilery.reduce.spirv.validator import Validator


def test_instructions_may_come_in_any_order():
    build = spirv.Builder()
    real = build.emit("OpTypeFloat", 32)
    with build.function(build.emit("OpTypeVoid")) as (main, _):
        with build.function(real, real) as (root, [value]):
            build.emit("OpReturnValue", build.glsl("Sqrt", real, value))
        result = build.emit("OpFunctionCall", real, root, build.constant(real, 2))
        build.emit("OpDecorate", result, "RelaxedPrecision")
        after = build.new_id()
        build.emit("OpBranch", after)
        build.label(after)
        build.emit("OpStore", build.variable("Function", real), result, "Volatile|Aligned", 4)
        build.emit("OpReturn")
    build.emit("OpExecutionMode", main, "LocalSize", 1, 1, 1)
    build.emit("OpEntryPoint", "GLCompute", main, "main")
    build.emit("OpMemoryModel", "Logical", "GLSL450")
    build.emit("OpCapability", "Shader")

    tool("spirv-val")
    data = spirv.write(build.module())
    assert Validator(["--target-env", "vulkan1.1"]).problem(data) is None
    assert spirv.read(data) == build.module()


def test_types_and_constants_are_shared_but_variables_are_not():
    build = spirv.Builder()
    real = build.emit("OpTypeFloat", 64)
    assert build.emit("OpTypeFloat", 64) == real
    assert build.constant(real, 0.0) == build.constant(real, 0) != build.constant(real, -0.0)
    assert build.variable("Private", real) != build.variable("Private", real)
    assert build.emit("OpTypeStruct", real) != build.emit(
        "OpTypeStruct", real, result=build.new_id()
    )


@pytest.mark.parametrize(
    ("declaration", "value", "words"),
    [
        (("OpTypeInt", 8, 1), -1, (0xFFFFFFFF,)),
        (("OpTypeInt", 8, 0), -1, (0xFF,)),
        (("OpTypeInt", 64, 1), -2, (0xFFFFFFFE, 0xFFFFFFFF)),
        (("OpTypeFloat", 16), 1.0, (0x3C00,)),
        (("OpTypeFloat", 64), 1.0, (0, 0x3FF00000)),
    ],
)
def test_literals_take_their_types_width(declaration, value, words):
    build = spirv.Builder()
    build.constant(build.emit(*declaration), value)
    assert build.module().instructions[-1].operands == words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("OpTypeInt", 32), "lacks an operand"),
        (("OpTypeVoid", 1), "too many operands"),
        (("OpTypeVector", 1, 4), "needs an id"),
        (("OpReturn",), "belongs in a function"),
        (("OpExtension", "a\0b"), "null character"),
    ],
)
def test_misuse_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        spirv.Builder().emit(*arguments)
