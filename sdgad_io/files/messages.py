"""A file's rows as the JSON records that a producer would have sent."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from sdgad_io.datasets.sorting import in_time_order, scratch_folder, spilling, with_keys
from sdgad_io.files.reading import FileReader, ParsedPage
from sdgad_io.kafka.records import MADE_UP_FIELD
from sdgad_io.progress import Progress, silent
from sdgad_io.values import parsing
from sdgad_io.values.columns import layout_of
from sdgad_io.values.hashing import hash_words
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.mapping import InputMapping


def read_messages(
    path: Path,
    mapping: InputMapping,
    settings: FileSettings = FileSettings(),  # noqa: B008 (it is frozen)
    progress: Progress = silent,
    size: int = 2048,
    whole_ids: bool | None = False,
    **options: Any,
) -> Iterator[list[tuple[str, bytes]]]:
    """Each event's id and whole row, in `EventFile`'s order, and decoding to `EventFile`'s events.

    The whole file is checked before the first message comes. With `whole_ids`, the id or account
    `17.0` goes as `17`. With `None`, such an account is refused, since it could be either.
    Other `options` are `FileReader`'s.
    """
    # The trainer matches the outcomes' names exactly.
    reader = FileReader(Path(path), mapping, settings, False, respelt=mapping.outcomes, **options)

    def encode(parsed: ParsedPage) -> pa.RecordBatch:
        if whole_ids:
            _make_ids_whole(parsed, mapping)
        elif whole_ids is None:
            _refuse_floats(parsed, mapping, path)
        return _encode(parsed, mapping, reader)

    batches = map(encode, reader.parse(layout_of(mapping, history=1), progress, whole=True))
    with scratch_folder() as folder, spilling(folder):
        for batch in in_time_order(batches, folder, size):
            yield list(zip(batch["id"].to_pylist(), batch["record"].to_pylist(), strict=True))


def _make_ids_whole(parsed: ParsedPage, mapping: InputMapping) -> None:
    columns = parsed.rows.ids, *parsed.rows.endpoints.T
    for field, words in zip((mapping.id, mapping.src, mapping.dst), columns, strict=True):
        for row, record in enumerate(parsed.page.records):
            if parsing.is_whole_float(words[row]):
                record[field] = words[row] = parsing.category(words[row])
    parsed.rows.events["id"] = hash_words(parsed.rows.ids.tolist())  # it orders events of one time


def _refuse_floats(parsed: ParsedPage, mapping: InputMapping, path: Path) -> None:
    for field, names in zip((mapping.src, mapping.dst), parsed.rows.endpoints.T, strict=True):
        if all(map(parsing.is_whole_float, names)):
            name, whole = names[0], parsing.category(names[0])
            raise UserError(
                f"{path}: {field} holds floats, and the account {name} is not {whole}. Give "
                f"--whole-ids if your topics say {whole}, or --no-whole-ids if they say {name}."
            )


def _encode(parsed: ParsedPage, mapping: InputMapping, reader: FileReader) -> pa.RecordBatch:
    # A field that is also read as text keeps its spelling: `007` is not `7`.
    texts = {mapping.id, mapping.src, mapping.dst, *mapping.categorical.values()}
    numbers = {mapping.time, *mapping.outcomes, *mapping.numeric.values()} - texts
    for record, event_id in zip(parsed.page.records, parsed.rows.ids, strict=True):
        if not reader.has_ids:
            record[mapping.id], record[MADE_UP_FIELD] = event_id, True
        for field in numbers:
            if isinstance(record.get(field), str):
                record[field] = _as_number(record[field])
    if reader.date_order and mapping.time not in texts:
        # A worker sees one record at a time, and not the column that showed day from month.
        for record, time in zip(
            parsed.page.records, parsed.rows.events["time"].tolist(), strict=True
        ):
            record[mapping.time] = parsing.iso_time(time)
    records = pa.array(map(msgspec.json.encode, parsed.page.records), pa.binary())
    ids = pa.array(parsed.rows.ids, pa.string())
    return with_keys(parsed.rows.events, parsed.positions, id=ids, record=records)


def _as_number(cell: str) -> Any:
    try:
        number = parsing.number(cell)
    except ValueError:  # an ISO time, or a label that nothing here needs
        return cell
    return int(cell) if cell.isdecimal() else number
