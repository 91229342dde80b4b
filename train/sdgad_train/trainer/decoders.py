"""Each kind of topic that the trainer reads, from its records to the archive's rows."""

import time
from collections.abc import Sequence

import numpy as np

from sdgad_io.archive import tables
from sdgad_io.archive.intake import DecodedRows
from sdgad_io.kafka.records import Partition, Stored
from sdgad_io.serializers.event_decoder import Decoder, rejects_of
from sdgad_io.serializers.label_decoder import LabelDecoder
from sdgad_io.values import json_records
from sdgad_io.values.columns import ColumnReader, layout_of, to_declined, to_labels
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.trainer import metrics


class Decoders:
    def __init__(
        self,
        mapping: InputMapping,
        labelling: LabelSettings,
        inputs: InputSettings,
        labels_topic: str,
    ) -> None:
        self._mapping = mapping
        self._layout = layout_of(mapping, history=1)
        self._events = Decoder(mapping, self._layout, inputs)
        self._labels_topic = labels_topic
        self._labels = {
            ours: LabelDecoder(mapping, labelling, ours, inputs) for ours in (False, True)
        }

    def interactions(self, partition: Partition, stored: Sequence[Stored]) -> DecodedRows:
        offsets, _, values, _ = zip(*stored, strict=True)
        found = self._events.decode(partition, offsets, values, time.time_ns() // 1000)
        # The sequencer reads no outcome, so a bad one costs the event only that.
        columns = json_records.to_columns(found.records, self._mapping.outcomes)
        own, bad_labels = to_labels(columns, self._mapping.label)
        declined, bad_declined = to_declined(columns, self._mapping.declined, len(own))
        metrics.BAD_OWN_LABELS.inc(len(bad_labels | bad_declined))
        table = tables.interactions(
            found.rows, own, found.made_up, self._layout, partition, found.offsets, declined
        )
        return DecodedRows(table, found.rejects, np.flatnonzero(found.restamped))

    def labels(
        self, partition: Partition, stored: Sequence[Stored], as_of: int | None
    ) -> DecodedRows:
        found, rejects = self._labels[partition.topic == self._labels_topic].decode(
            partition, stored
        )
        return DecodedRows(tables.labels(found, as_of, partition), rejects)

    def alerts(self, partition: Partition, stored: Sequence[Stored]) -> DecodedRows:
        offsets, _, values, _ = zip(*stored, strict=True)
        records, unreadable = json_records.parse([value or b"" for value in values])
        reader = ColumnReader(json_records.to_columns(records, ["id", "time"]))
        ids, times = reader.text("id", "bad_id"), reader.times("time", "s")
        # An alert counts even if these cannot be read.
        details = ColumnReader(json_records.to_columns(records, ["model", "score"]))
        models, scores = details.text("model", "bad_model"), details.numbers("score")
        table = tables.alerts(ids, times, models, scores, partition, offsets)
        faults = reader.faults | unreadable
        good = np.delete(np.arange(len(stored)), list(faults))
        skips = {row: "tombstone" for row in faults if values[row] is None}
        return DecodedRows(table.take(good), rejects_of(partition, offsets, values, faults, skips))
