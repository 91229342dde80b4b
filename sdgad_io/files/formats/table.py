"""What the readers of all formats offer: a file's values, a page of rows at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sdgad_io.values.columns import Column
from sdgad_io.values.json_records import Record
from sdgad_schemas.errors import UserError

MAX_ROW = 1 << 20  # characters of a line or a row, and bytes of a Parquet value
MAX_COLUMNS = 16_384  # as many as a spreadsheet has

PAGE_ROWS = 4096
PAGE_CHARACTERS = 4 << 20  # after which a page of long rows ends early


class Page(NamedTuple):
    columns: dict[str, Column]  # at least those of the wanted fields that the file has
    places: Sequence[int]  # each row's line, row number or position
    records: Sequence[Record]  # the whole rows, where they were asked for


class Table(Protocol):
    names: list[str]  # the columns found; a wanted one is spelt as it was asked for
    place: str  # what `Page.places` counts

    def pages(self, whole: bool) -> Iterator[Page]: ...

    def column(self, field: str) -> Iterator[Any]:
        """A field's values as they are stored, from the top, in a reading of their own."""


def respell(path: Path | str, header: Sequence[str], fields: Collection[str]) -> list[str]:
    """A distinct name for each column: a field's, where only case and spaces tell them apart."""
    if len(header) > MAX_COLUMNS:
        raise UserError(f"{path} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    names = [name.strip() for name in header]
    for field in fields:
        places = _find(names, field, str) or [
            place for place in _find(names, field, loosely) if names[place] not in fields
        ]
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places)
            raise UserError(f"{path}: columns {numbers} are each named {field!r}. Rename one.")
        if places:
            names[places[0]] = field
    firsts = {name: place for place, name in reversed(list(enumerate(names)))}
    return [
        name if name and firsts[name] == place else f"{name or 'column'}_{place + 1}"
        for place, name in enumerate(names)
    ]


def loosely(name: str) -> str:
    """Less the `#` that makes a header a comment, and the `'` that keeps `@at` from being run."""
    name = " ".join(name.casefold().split()).removeprefix("'")
    return name.lstrip("# ") or name


def _find(names: list[str], field: str, spell: Callable[[str], str]) -> list[int]:
    return [place for place, name in enumerate(names) if spell(name) == spell(field)]
