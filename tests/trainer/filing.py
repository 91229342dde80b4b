"""An archive that is filled as the trainer fills it, with no broker."""

import json
from contextlib import contextmanager

from schemas.inputs import InputSettings
from schemas.labels import LabelSettings
from schemas.mapping import InputMapping
from sdgad_core.layout import DAY
from sdgad_io.archive.snapshot import snapshot
from sdgad_io.archive.store import Archive
from sdgad_io.columns import layout_of
from sdgad_io.kafka.records import Partition, Stored
from train.trainer.decoders import Decoders

MAPPING = InputMapping(time_unit="d", numeric={"amount": "amount"}, categorical={"kind": "kind"})
PARTITION = Partition("topic", 0)


def event(id_, day, **fields):
    return {"id": str(id_), "src": "ann", "dst": "shop", "time": day} | fields


def stored(records, timestamp=0):
    values = (json.dumps(r).encode() if isinstance(r, dict) else r for r in records)
    return [Stored(offset, None, value, timestamp) for offset, value in enumerate(values)]


class Filing:
    def __init__(self, folder, mapping=MAPPING, label_fields=(), labels_topic="ours"):
        self.archive, self.mapping = Archive(folder, mapping), mapping
        self.layout = layout_of(mapping, 4)
        self.decoders = Decoders(
            mapping, LabelSettings(label_fields=label_fields), InputSettings(), labels_topic
        )

    def events(self, *records):
        return self._file("interactions", self.decoders.interactions(PARTITION, stored(records)))

    def labels(self, *records, timestamp=0):
        rows = self.decoders.labels(PARTITION, stored(records, timestamp), self.archive.newest)
        return self._file("labels", rows)

    def alerts(self, *records):
        return self._file("alerts", self.decoders.alerts(PARTITION, stored(records)))

    def ids(self, table):
        return [id_ for part in self.archive.scan(table) for id_ in part["id"].to_pylist()]

    @contextmanager
    def snapshot(self, maturity_days=None):
        maturity = None if maturity_days is None else maturity_days * DAY
        with snapshot(self.archive, self.layout, self.mapping.bipartite, maturity) as data:
            yield data

    def standing(self, maturity_days=None):
        """Each event's label in time order, with - for unknown."""
        with self.snapshot(maturity_days) as data:
            return "".join({0: "0", 1: "1"}.get(label, "-") for label in data.labels.tolist())

    def _file(self, table, rows):
        self.archive.append(table, [rows.table], {})
        return [str(reject.fault) for reject in rows.rejects]
