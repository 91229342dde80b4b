"""A file's rows as the JSON records that a producer would have sent."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from sdgad_io.datasets.sorting import in_time_order, scratch_folder, spilling, with_keys
from sdgad_io.files.checks.float_ids import is_float
from sdgad_io.files.reading import FileReader, Part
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
    require: Collection[str] = (),
    presumed_order: bool = False,
    whole_ids: bool | None = False,
    may_lack: Collection[str] = (),
) -> Iterator[list[tuple[str, bytes]]]:
    """Each event's id and whole row, in `EventFile`'s order, and decoding to `EventFile`'s events.

    The whole file is checked before the first message comes. With `whole_ids`, the id or account
    `17.0` goes as `17`. With `None`, such an account is refused, since it could be either.
    """
    reader = FileReader(
        Path(path),
        mapping,
        settings,
        False,
        require,
        presumed_order=presumed_order,
        may_lack=may_lack,
        respelt=mapping.outcomes,  # the trainer matches names exactly
    )
    parts = reader.parts(layout_of(mapping, history=1), progress, whole=True)
    if whole_ids is not False:
        parts = (_whole(p, mapping) if whole_ids else _no_floats(p, mapping, path) for p in parts)
    batches = (_encode(part, mapping, reader.has_ids) for part in parts)
    with scratch_folder() as folder, spilling(folder):
        for batch in in_time_order(batches, folder, size):
            yield list(zip(batch["id"].to_pylist(), batch["record"].to_pylist(), strict=True))


def _whole(part: Part, mapping: InputMapping) -> Part:
    columns = part.rows.ids, *part.rows.endpoints.T
    for field, words in zip((mapping.id, mapping.src, mapping.dst), columns, strict=True):
        for row, record in enumerate(part.page.records):
            if is_float(words[row]):
                record[field] = words[row] = parsing.category(words[row])
    part.rows.events["id"] = hash_words(part.rows.ids.tolist())  # it orders events of one time
    return part


def _no_floats(part: Part, mapping: InputMapping, path: Path) -> Part:
    for field, names in zip((mapping.src, mapping.dst), part.rows.endpoints.T, strict=True):
        if all(map(is_float, names)):
            name, whole = names[0], parsing.category(names[0])
            raise UserError(
                f"{path}: {field} holds floats, and the account {name} is not {whole}. Give "
                f"--whole-ids if your topics say {whole}, or --no-whole-ids if they say {name}."
            )
    return part


def _encode(part: Part, mapping: InputMapping, has_ids: bool) -> pa.RecordBatch:
    # A field that is also read as text keeps its spelling: `007` is not `7`.
    texts = {mapping.id, mapping.src, mapping.dst, *mapping.categorical.values()}
    numbers = {mapping.time, *mapping.outcomes, *mapping.numeric.values()} - texts
    for record, event_id in zip(part.page.records, part.rows.ids, strict=True):
        if not has_ids:
            record[mapping.id], record[MADE_UP_FIELD] = event_id, True
        for field in numbers:
            if isinstance(record.get(field), str):
                record[field] = _as_number(record[field])
    if part.date_order and mapping.time not in texts:
        _spell_out_dates(part, mapping.time)
    records = pa.array(map(msgspec.json.encode, part.page.records), pa.binary())
    return with_keys(
        part.rows.events, part.positions, id=pa.array(part.rows.ids, pa.string()), record=records
    )


def _spell_out_dates(part: Part, field: str) -> None:
    """A worker sees one record at a time, and not the column that showed day from month."""
    for record, time in zip(part.page.records, part.rows.events["time"].tolist(), strict=True):
        record[field] = parsing.iso_time(time)


def _as_number(cell: str) -> Any:
    try:
        number = parsing.number(cell)
    except ValueError:  # an ISO time, or a label that nothing here needs
        return cell
    return int(cell) if cell.isdecimal() else number
