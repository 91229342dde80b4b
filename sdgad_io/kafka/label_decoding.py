"""The records of a label topic to labels, and to rejects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.inputs import InputSettings
from schemas.labels import LabelSettings
from schemas.mapping import InputMapping
from sdgad_io import json_records
from sdgad_io.columns import Column, ColumnReader, Fault
from sdgad_io.formats import RecordReader
from sdgad_io.kafka.decoding import Reject, rejects_of
from sdgad_io.kafka.records import Partition, Stored
from sdgad_io.labels import UNDATED
from sdgad_io.rows import Objects


class Labels(NamedTuple):
    ids: Objects  # [N] of str
    labels: NDArray[np.float64]  # [N]: 1 or 0
    times: NDArray[np.int64]  # [N]: `labeled_at` or, without it, the record's timestamp
    offsets: NDArray[np.int64]  # [N]


class LabelDecoder:
    """With `standard`, the default names are read too, whatever others the settings give."""

    def __init__(
        self,
        mapping: InputMapping,
        settings: LabelSettings,
        standard: bool,
        inputs: InputSettings = InputSettings(),  # noqa: B008 (it is frozen)
    ) -> None:
        self._spellings = settings.spellings(mapping)
        if standard:
            for role, names in LabelSettings().spellings(mapping).items():
                self._spellings[role] += names
        self._needs_time = "labeled_at" in settings.named() and not standard
        self._unit, self._order = mapping.time_unit, mapping.date_order
        fields = [name for names in self._spellings.values() for name in names]
        times = self._spellings["labeled_at"]
        self._reader = RecordReader(inputs, fields, times=times, updates=True)

    def decode(self, partition: Partition, stored: Sequence[Stored]) -> tuple[Labels, list[Reject]]:
        offsets, _, values, timestamps = zip(*stored, strict=True)
        records, unreadable, skips = self._reader.read(values)
        fields = {role: names[0] for role, names in self._spellings.items()}
        readers = {
            role: ColumnReader({names[0]: _first_given(records, names)})
            for role, names in self._spellings.items()
        }
        ids = readers["id"].text(fields["id"], "bad_id")
        readers["id"].require(fields["id"], ids, "bad_id")
        labels = readers["label"].labels(fields["label"])
        times = readers["labeled_at"].optional_times(
            fields["labeled_at"], self._unit, UNDATED, self._order
        )

        # Taking no label for fraud, as a chargeback list does, would make a misspelling poison.
        no_label = Fault("bad_label", fields["label"], "is missing, or is not 1, 0, true or false")
        no_time = Fault("bad_time", fields["labeled_at"], "is missing")
        faults = dict.fromkeys(
            np.flatnonzero((times == UNDATED) & self._needs_time).tolist(), no_time
        )
        faults |= readers["labeled_at"].faults
        faults |= dict.fromkeys(np.flatnonzero(np.isnan(labels)).tolist(), no_label)
        faults |= readers["id"].faults
        faults |= unreadable
        times = np.where(times == UNDATED, 1000 * np.array(timestamps), times)
        good = np.delete(np.arange(len(stored)), [*faults, *skips])
        found = (np.array(ids, object), labels, times, np.array(offsets))
        dates = dict(zip(offsets, timestamps, strict=True))
        rejects = [
            reject._replace(timestamp=dates[reject.offset])
            for reject in rejects_of(partition, offsets, values, faults, skips)
        ]
        return Labels._make(column[good] for column in found), rejects


def _first_given(records: Sequence[json_records.Record], names: list[str]) -> Column:
    column, *others = json_records.to_columns(records, names).values()
    for other in others:
        column = [b if a is None else a for a, b in zip(column, other, strict=True)]
    return column
