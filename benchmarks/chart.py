"""Draws speed-ups as an SVG bar chart, on a logarithmic axis."""

import math
import statistics
from html import escape

WIDTH, LEFT, RIGHT, ROW, HEADING = 760, 190, 60, 19, 44
_STYLE = """<style>
text { font: 12px system-ui, sans-serif; fill: #24292f; dominant-baseline: middle }
.title { font-size: 14px; font-weight: 600 } .tick { fill: #6e7781; text-anchor: middle }
.name { text-anchor: end } line { stroke: #d8dee4 }
.faster { fill: #1f7a8c } .slower { fill: #c4513b }
</style>"""


def chart(groups: dict[str, dict[str, float]]) -> str:
    """One block of bars for each title. A bar starts at 1, where both engines are equal."""
    ratios = [ratio for group in groups.values() for ratio in group.values()]
    low, high = math.floor(math.log2(min(1, *ratios))), math.ceil(math.log2(max(2, *ratios)))

    def x(ratio: float) -> float:
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    parts, y = [], 0
    for title, group in groups.items():
        mean = statistics.geometric_mean(group.values())
        parts.append(_text(12, y + 22, f"{title}: {mean:.1f}x geometric mean", "title"))
        y += HEADING
        bottom = y + ROW * len(group)
        for tick in (2.0**power for power in range(low, high + 1)):
            parts.append(f'<line x1="{x(tick)}" x2="{x(tick)}" y1="{y - 4}" y2="{bottom}"/>')
            parts.append(_text(x(tick), bottom + 10, f"{tick:g}x", "tick"))
        for name, ratio in sorted(group.items(), key=lambda item: -item[1]):
            start, end = sorted((x(1), x(ratio)))
            kind = "faster" if ratio >= 1 else "slower"
            size = f'width="{end - start:.1f}" height="{ROW - 5}"'
            parts.append(f'<rect class="{kind}" x="{start}" y="{y}" {size}/>')
            parts.append(_text(LEFT - 8, y + 8, name, "name"))
            parts.append(_text(end + 5, y + 8, f"{ratio:.1f}x", "ratio"))
            y += ROW
        y += 24
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" role="img">'
    background = '<rect width="100%" height="100%" rx="6" fill="white"/>'
    return "\n".join([head, _STYLE, background, *parts, "</svg>", ""])


def _text(x: float, y: float, text: str, kind: str) -> str:
    return f'<text class="{kind}" x="{x:g}" y="{y:g}">{escape(text)}</text>'
