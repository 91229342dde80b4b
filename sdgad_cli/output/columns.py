"""A table whose rows are all known before it is printed."""

from collections.abc import Iterator, Sequence


def aligned(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    """`sides` has a < or a > for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = zip(row, sides, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in padded).rstrip()


def printable(text: str) -> str:
    """Users' text must not reach the terminal as escape sequences."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
