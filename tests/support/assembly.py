"""SPIR-V modules for tests, from assembly with named ids or from the GLSL in shaders/."""

import functools
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from tests.support.programs import tool
from tilery import spirv
from tilery.reduce.spirv.language import Spirv

SHADERS = sorted(path.name for path in Path(__file__).with_name("shaders").iterdir())

TEMPLATE = """
OpCapability Shader; {capabilities}
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" {interface}; {notes}
%void = OpTypeVoid; %action = OpTypeFunction %void; %bool = OpTypeBool; %int = OpTypeInt 32 1
%pointer = OpTypePointer Function %int; %unary = OpTypeFunction %int %int
%zero = OpConstant %int 0; %one = OpConstant %int 1; %yes = OpConstantTrue %bool; {declarations}
%main = OpFunction %void None %action; %entry = OpLabel; {body}; OpFunctionEnd; {functions}
"""


def assemble(text, version="1.3"):
    command = [tool("spirv-as"), "--preserve-numeric-ids", "--target-env", f"spv{version}"]
    done = subprocess.run([*command, "-o", "-", "-"], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


@functools.cache
def shader(name, *options, optimised=False):
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(__file__).with_name("shaders") / name, Path(folder, "shader.spv")
        command = [tool("glslangValidator"), "-V", *options, source, "-o", binary]
        subprocess.run(command, check=True, capture_output=True)
        if optimised:
            subprocess.run([tool("spirv-opt"), "-O", binary, "-o", binary], check=True)
        return binary.read_bytes()


def opcodes(data):
    return {instruction.op for instruction in spirv.read(data).instructions}


class Example:
    """A valid module, given by its parts. Semicolons separate instructions, here and in results."""

    def __init__(self, body="OpReturn", *, version="1.3", target=None, allow_undef=True, **parts):
        parts = defaultdict(str, parts, body=body)
        text = TEMPLATE.format_map(parts).replace(";", "\n")
        names = dict.fromkeys(re.findall(r"%\w+", text))
        self.ids = {name: number for number, name in enumerate(names, 1)}
        self.data = assemble(re.sub(r"%\w+", lambda it: f"%{self.ids[it[0]]}", text), version)
        tool("spirv-val")
        self.language = Spirv(target_function=self.ids.get(target, 0), allow_undef=allow_undef)
        self.subject = self.language.read(self.data)
        assert self.language.problem(self.data) is None

    def each(self, finder):
        """What each opportunity makes of the module, alone."""
        return [self.apply([opportunity]) for opportunity in finder(self.subject)]

    def all(self, finder):
        """What they make of it in one chunk."""
        return self.apply(list(finder(self.subject)))

    def apply(self, opportunities):
        """The result must be valid and simpler. Every id that it adds is shown as %new."""
        result = self.language.apply(self.subject, opportunities)
        names = {f"%{number}": name for name, number in self.ids.items()}
        text = re.sub(r"%\d+", lambda it: names.get(it[0], "%new"), spirv.show(result.module))
        assert self.language.problem(self.language.write(result)) is None, text
        assert self.language.size(result) < self.language.size(self.subject), text
        return text.replace("\n", "; ")


def body_of(text):
    """The code of the first function."""
    return text.partition("%entry = OpLabel; ")[2].partition("; OpFunctionEnd")[0]
