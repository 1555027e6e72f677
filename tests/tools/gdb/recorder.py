"""Runs within gdb: stops at every line that `plan.json` lists, and writes down what it sees."""

import json
from pathlib import Path

import gdb

plan = json.loads(Path("plan.json").read_text())
stops = []


def number(value):
    """As text, or None if it is gone or no number."""
    code = value.type.code
    if code == gdb.TYPE_CODE_ARRAY or value.is_optimized_out:
        return None
    if code == gdb.TYPE_CODE_COMPLEX:
        return str(value).replace(" ", "").replace("i", "j").replace("+-", "-")
    return repr(float(value) if code == gdb.TYPE_CODE_FLT else int(value))


def variables(frame):
    return {symbol.name: number(symbol.value(frame)) for symbol in frame.block()}


def element(text):
    try:
        return number(gdb.parse_and_eval(text))
    except gdb.error:
        return None


class Recorder(gdb.Breakpoint):
    def stop(self):
        frames = [gdb.newest_frame()]
        while frames[-1].older().find_sal().symtab:
            frames.append(frames[-1].older())
        values = variables(frames[0])
        values |= {text: element(text) for text in plan["elements"].get(frames[-1].name(), [])}
        for depth, frame in enumerate(frames[1:2], 1):
            values |= {f"{name}@{depth}": value for name, value in variables(frame).items()}
        stack = [[frame.name(), frame.find_sal().line] for frame in frames]
        stops.append([stack, {name: value for name, value in values.items() if value}])
        return False


gdb.execute("run")
for line in plan["lines"]:
    Recorder(f"{plan['file']}:{line}")
gdb.execute("continue")
Path("stops.json").write_text(json.dumps(stops))
