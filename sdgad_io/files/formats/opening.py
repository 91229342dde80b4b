"""Opens a table of any format, and words what is wrong with its columns or one of its rows."""

from collections.abc import Collection, Mapping
from pathlib import Path

from sdgad_io.files.formats.arrow_tables import InMemory, MemoryTable, ParquetTable
from sdgad_io.files.formats.csv_table import CsvTable
from sdgad_io.files.formats.endings import Format, format_of
from sdgad_io.files.formats.json_table import JsonTable
from sdgad_io.files.formats.table import Page, Table
from sdgad_io.values.columns import Fault
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings

Origin = Path | InMemory

_LISTED_COLUMNS = 40
_SHOWN_CHARACTERS = 80


def open_table(
    origin: Origin,
    settings: FileSettings,
    fields: Collection[str],
    sought: Collection[str],
    numbers: Collection[str],
) -> Table:
    """Pages hold `fields`. Whether the table has each of `sought` is certain from its names."""
    if isinstance(origin, InMemory):
        return MemoryTable(origin, fields)
    match format_of(origin):
        case Format.PARQUET:
            return ParquetTable(origin, fields)
        case Format.JSON_LINES:
            return JsonTable(origin, fields, sought)
        case _:  # delimited text goes by many names: .tsv, .txt, .dat, .edges
            return CsvTable(origin, settings, fields, numbers)


def refuse_faults(origin: Origin, table: Table, page: Page, faults: Mapping[int, Fault]) -> None:
    if faults:
        row, fault = min(faults.items())
        value = page.columns[fault.field][row] if fault.field in page.columns else None
        found = "" if value in (None, "") else f" Found {repr(value)[:_SHOWN_CHARACTERS]}."
        place = f"{table.place} {page.places[row]}"
        raise UserError(f"{origin}, {place}: {fault.field} {fault.problem}.{found}")


def describe_missing(origin: Origin, table: Table, flags: Mapping[str, str]) -> str:
    """`flags` goes from each missing field to the flag that names it."""
    wanted = ", ".join(f"{field!r} ({flag})" for field, flag in flags.items())
    names = table.names
    found = ", ".join(repr(name[:_SHOWN_CHARACTERS]) for name in names[:_LISTED_COLUMNS])
    more = f" and {len(names) - _LISTED_COLUMNS} more" if len(names) > _LISTED_COLUMNS else ""
    return f"{origin} has no column {wanted}. Its columns are {found}{more}."
