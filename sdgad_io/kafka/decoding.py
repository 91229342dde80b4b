"""Input records to events, and to rejects. The sequencer and the trainer both read them here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.inputs import InputSettings
from schemas.mapping import InputMapping
from sdgad_core.layout import SECOND, Layout
from sdgad_io import json_records
from sdgad_io.columns import Fault, to_rows
from sdgad_io.kafka.records import Headers, Outgoing, Partition
from sdgad_io.rows import Rows

MAX_DEAD_LETTER_BYTES = 1_048_576


class SchemaUnavailable(Exception):
    """The Schema Registry cannot answer now. The same records must be decoded again later."""


class Reject(NamedTuple):
    """A record that cannot be used: a dead letter or, without a fault, one that is skipped."""

    partition: Partition
    offset: int
    value: bytes
    fault: Fault | None
    skipped_as: str = "tombstone"  # one of a few fixed words, fit for a metric's label

    def dead_letter(self, topic: str) -> Outgoing:
        headers: Headers = {
            "error": str(self.fault),
            "topic": self.partition.topic,
            "partition": str(self.partition.number),
            "offset": str(self.offset),
        }
        if len(self.value) > MAX_DEAD_LETTER_BYTES:
            headers["truncated_from"] = str(len(self.value))
        return Outgoing(topic, self.value[:MAX_DEAD_LETTER_BYTES], headers=headers)


class Decoded(NamedTuple):
    rows: Rows
    offsets: NDArray[np.int64]  # [N]
    sizes: NDArray[np.int64]  # [N]: bytes of each record
    rejects: list[Reject]
    records: list[json_records.Record]  # [N], as they were parsed


class Decoder:
    def __init__(self, mapping: InputMapping, layout: Layout, settings: InputSettings) -> None:
        max_skew_s = settings.max_clock_skew_s
        self._mapping = mapping
        self._layout = layout
        self._max_skew = max_skew_s * SECOND
        problem = f"is more than {max_skew_s} s ahead of the clock"
        self._too_early = Fault("future_time", mapping.time, problem)

    def decode(
        self,
        partition: Partition,
        offsets: Sequence[int],
        values: Sequence[bytes | None],
        wall_clock: int,
    ) -> Decoded:
        texts = [value or b"" for value in values]
        records, unreadable = json_records.parse(texts)
        rows, faults = to_rows(
            json_records.to_columns(records, self._mapping.fields),
            self._mapping,
            self._layout,
            default_id=lambda row: f"{partition.topic}:{partition.number}:{offsets[row]}",
        )
        ahead = np.flatnonzero(rows.events["time"] > wall_clock + self._max_skew)
        faults = dict.fromkeys(ahead.tolist(), self._too_early) | faults | unreadable

        good = np.delete(np.arange(len(texts)), list(faults))
        if faults:
            rows, records = rows[good], [records[row] for row in good.tolist()]
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        rejects = rejects_of(partition, offsets, values, faults)
        return Decoded(rows, np.array(offsets, np.int64)[good], sizes[good], rejects, records)


def rejects_of(
    partition: Partition,
    offsets: Sequence[int],
    values: Sequence[bytes | None],
    faults: dict[int, Fault],
) -> list[Reject]:
    return [
        Reject(partition, offsets[row], values[row] or b"", None if values[row] is None else fault)
        for row, fault in sorted(faults.items())
    ]
