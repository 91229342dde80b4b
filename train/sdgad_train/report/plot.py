"""A chart in inline SVG: axes, and marks placed in the data's own units."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike

from sdgad_train.report.markup import tag

_WIDTH, _HEIGHT = 540, 226
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 522, 10, 186


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def of_shares(cls, title: str) -> "Axis":
        return cls(title, 0, 1, [(share, f"{share:.0%}") for share in (0, 0.25, 0.5, 0.75, 1)])

    @classmethod
    def of_counts(cls, title: str, largest: int) -> "Axis":
        steps = (digit * 10**power for power in range(12) for digit in (1, 2, 5))
        step = next(step for step in steps if 5 * step >= largest)
        ticks = range(0, max(largest, 1) + step, step)
        return cls(title, 0, ticks[-1], [(count, _short(count)) for count in ticks])

    @classmethod
    def of_powers(cls, title: str, largest: int) -> "Axis":
        """For log10 of counts. It starts below 0, so that a count of 1 shows."""
        powers = range(len(str(largest)) + 1)
        return cls(title, -0.4, powers[-1], [(power, _short(10**power)) for power in powers])


class Plot:
    def __init__(self, title: str, x: Axis, y: Axis) -> None:
        self._title, self._across, self._up = title, x, y
        self._svg = tag("svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
        for value, label in y.ticks:
            self._add("path", css="grid", d=f"M{_LEFT} {self._y(value):.1f}H{_RIGHT}")
            self._add("text", label, x=_LEFT - 8, y=self._y(value) + 4, text_anchor="end")
        for value, label in x.ticks:
            self._add("path", css="axis", d=f"M{self._x(value):.1f} {_BOTTOM}v4")
            self._add("text", label, x=self._x(value), y=_BOTTOM + 17, text_anchor="middle")
        self._add("path", css="axis", d=f"M{_LEFT} {_BOTTOM}H{_RIGHT}")
        self._add("text", x.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 4, text_anchor="middle")
        upright = f"translate(10 {(_TOP + _BOTTOM) // 2}) rotate(-90)"
        self._add("text", y.title, transform=upright, text_anchor="middle")

    def line(self, xs: ArrayLike, ys: ArrayLike, css: str) -> None:
        pairs = zip(np.ravel(xs), np.ravel(ys), strict=True)
        points = " ".join(f"{self._x(x):.1f},{self._y(y):.1f}" for x, y in pairs)
        self._add("polyline", css=css, points=points)

    def steps(self, edges: ArrayLike, heights: ArrayLike, css: str) -> None:
        """A filled outline, with one height between each two edges."""
        ys = np.concatenate([[self._up.low], np.repeat(heights, 2), [self._up.low]])
        self.line(np.repeat(edges, 2), ys, f"area {css}")

    def bar(self, x: float, width: float, low: float, high: float, css: str, tip: str) -> None:
        left, right, top = self._x(x - width / 2), self._x(x + width / 2), self._y(high)
        box = {"x": left, "y": top, "width": right - left, "height": self._y(low) - top}
        self._add("rect", tag("title", tip), css=css, **box)

    def dot(self, x: float, y: float, css: str, tip: str, radius: float = 2.5) -> None:
        self._add("circle", tag("title", tip), css=css, cx=self._x(x), cy=self._y(y), r=radius)

    def label(self, x: float, y: float, text: str) -> None:
        """Beside a point, on the side that has room."""
        left, top = self._x(x), self._y(y)
        side, anchor = (-9, "end") if left > _WIDTH / 2 else (9, "start")
        top += 17 if top < _BOTTOM - 30 else -9
        self._add("text", text, css="label", x=left + side, y=top, text_anchor=anchor)

    def notice(self, text: str) -> None:
        x, y = (_LEFT + _RIGHT) / 2, (_TOP + _BOTTOM) / 2 - 8
        self._add("text", text, css="label", x=x, y=y, text_anchor="middle")

    def figure(self, legend: dict[str, str]) -> Element:
        """`legend` goes from a mark's class to its name."""
        keys = (tag("span", name, css=f"key {css}") for css, name in legend.items())
        return tag("figure", tag("figcaption", tag("h2", self._title), *keys), self._svg)

    def _add(
        self, name: str, *children: Element | str, css: str = "", **attributes: str | float
    ) -> None:
        self._svg.append(tag(name, *children, css=css, **attributes))

    def _x(self, value: float) -> float:
        return float(np.interp(value, (self._across.low, self._across.high), (_LEFT, _RIGHT)))

    def _y(self, value: float) -> float:
        return float(np.interp(value, (self._up.low, self._up.high), (_BOTTOM, _TOP)))


def _short(count: int) -> str:
    for unit, size in (("M", 10**6), ("k", 10**3)):
        if count >= size:
            return f"{count / size:g}{unit}"
    return str(count)
