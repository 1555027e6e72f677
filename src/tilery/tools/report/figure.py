"""Draws a plane of an iteration space as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator
from html import escape

from tilery.tools.report.spaces import Plane, Point

_CELL, _RADIUS, _MARGIN, _HEAD = 40, 11, 46, 6
_GOLDEN_ANGLE = 137.5  # This keeps the hues of neighbouring tiles apart.


def figure(plane: Plane) -> str:
    drawing = _Drawing(plane)
    width, height = (_MARGIN + _CELL * len(values) for values in (drawing.columns, drawing.rows))
    shapes = "".join((*drawing.tiles(), *drawing.axes(), *drawing.arrows(), *drawing.points()))
    fixed = "".join(f", at {name} = {value}" for name, value in plane.fixed.items())
    caption = escape(
        f"Line {plane.loc.line if plane.loc else '?'}: {' and '.join(plane.axes)}{fixed}"
    )
    remark = "" if plane.order else "<br>(the new code has no order of single iterations)"
    return (
        f'<figure><svg role="img" aria-label="{caption}" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}">{shapes}</svg>'
        f"<figcaption>{caption}{remark}</figcaption></figure>"
    )


class _Drawing:
    def __init__(self, plane: Plane) -> None:
        self._plane = plane
        self.rows, self.columns = (sorted(set(axis)) for axis in zip(*plane.points, strict=True))

    def _centre(self, point: Point) -> complex:
        cell = complex(self.columns.index(point[1]), self.rows.index(point[0]))
        return cell * _CELL + (_MARGIN + _CELL / 2) * (1 + 1j)

    def tiles(self) -> Iterator[str]:
        for point in filter(self._plane.tiles.__contains__, self._plane.points):
            corner = self._centre(point) - _CELL / 2 * (1 + 1j)
            hue = self._plane.tiles[point] * _GOLDEN_ANGLE % 360
            yield (
                f'<rect class="tile" x="{corner.real:g}" y="{corner.imag:g}" width="{_CELL}" '
                f'height="{_CELL}" fill="hsl({hue:.0f} 70% 55% / .33)"/>'
            )

    def axes(self) -> Iterator[str]:
        down, across = self._plane.axes
        yield _text(complex(_MARGIN + _CELL * len(self.columns) / 2, 10), f"{across} →", "name")
        yield _text(complex(14, _MARGIN - 12), f"{down} ↓", "name")
        for column in self.columns:
            yield _text(complex(self._centre((self.rows[0], column)).real, 34), str(column), "tick")
        for row in self.rows:
            yield _text(complex(32, self._centre((row, self.columns[0])).imag), str(row), "tick")

    def arrows(self) -> Iterator[str]:
        for source, target in self._plane.arrows:
            start, end = self._centre(source), self._centre(target)
            along = (end - start) / abs(end - start)
            # A long arrow bends, or it would hide behind the points between its ends.
            bend = 0 if abs(end - start) < _CELL * math.sqrt(3) else _CELL / 2
            middle = (start + end) / 2 + along * 1j * bend
            along = (end - middle) / abs(end - middle)
            tip = end - along * _RADIUS
            barbs = [tip - along * _HEAD * complex(1, side) for side in (0.5, -0.5)]
            yield (
                f'<path class="arrow" d="M{_xy(start)}Q{_xy(middle)} {_xy(tip)}'
                f'M{_xy(barbs[0])}L{_xy(tip)}L{_xy(barbs[1])}"/>'
            )

    def points(self) -> Iterator[str]:
        order = self._plane.order
        for point in self._plane.points:
            at = self._centre(point)
            light = 92 - 62 * order.get(point, 0) / max(len(order), 1)
            title = ", ".join(f"{a} = {n}" for a, n in zip(self._plane.axes, point, strict=True))
            yield (
                f'<g class="point"><title>{escape(title)}</title><circle cx="{at.real:g}" '
                f'cy="{at.imag:g}" r="{_RADIUS}" fill="hsl(215 65% {light:.0f}%)"/>'
                f"{_text(at, str(order.get(point, '')), 'late' if light < 58 else 'early')}</g>"
            )


def _xy(at: complex) -> str:
    return f"{at.real:.1f},{at.imag:.1f}"


def _text(at: complex, text: str, style: str) -> str:
    return f'<text class="{style}" x="{at.real:g}" y="{at.imag:g}">{escape(text)}</text>'
