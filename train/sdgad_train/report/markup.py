"""The page is a tree of elements, so text is escaped when it is written and nowhere else."""

from collections.abc import Iterable, Sequence
from math import isnan
from xml.etree.ElementTree import Element, tostring

from sdgad_train.report.style import STYLE

# Whatever the page came to hold, a browser would run nothing and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def document(title: str, parts: Sequence[Element], style: str = "") -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", STYLE + style),
    )
    page = tag("html", head, tag("body", *parts), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def tag(name: str, *children: Element | str, css: str = "", **attributes: str | float) -> Element:
    """`css` is the class. An underscore in an attribute's name stands for a hyphen."""
    element = Element(name, {"class": css} if css else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}")
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def section(title: str, note: str, *content: Element) -> Element:
    return tag("section", tag("header", tag("h2", title), tag("p", note)), *content)


def table(heads: Sequence[str], rows: Iterable[Element], css: str) -> Element:
    head = tag("thead", tag("tr", *(tag("th", text, scope="col") for text in heads)))
    return tag("div", tag("table", head, tag("tbody", *rows), css=css), css="scroll")


def users(text: str) -> Element:
    """Control characters are spelled out, and right-to-left text cannot reorder its neighbors."""
    return tag("bdi", "".join(c if c.isprintable() else repr(c)[1:-1] for c in text))


def percent(share: float) -> str:
    if isnan(share):
        return "–"
    return f"{share:.1%}" if share >= 0.01 or not share else f"{100 * share:.2g}%"


def decimal(number: float, places: int = 3) -> str:
    return "–" if isnan(number) else f"{number:.{places}f}"
