"""Copies the input topics into the ring service's own archive."""

import time
from collections.abc import Sequence

import numpy as np
import structlog

from sdgad_io.archive import tables
from sdgad_io.archive.intake import DecodedRows, Intake, Offsets, Portion
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition, Stored
from sdgad_io.serializers.event_decoder import Decoder
from sdgad_io.service.liveness import Liveness
from sdgad_io.values.columns import layout_of
from sdgad_processors.rings import metrics
from sdgad_schemas.settings.inputs import InputSettings

log = structlog.get_logger()


class RingIntake(Intake):
    """It leaves dead letters to the sequencer."""

    def __init__(
        self, cluster: Cluster, archive: Archive, settings: InputSettings, pulse: Liveness
    ) -> None:
        super().__init__(cluster, archive, pulse)
        self._layout = layout_of(archive.index.mapping, history=1)
        self._decoder = Decoder(archive.index.mapping, self._layout, settings)

    def catch_up(self) -> Offsets:
        """Archives all that the topics held when it was called. Returns the offsets after that."""
        ends = self.measure_inputs()
        for portion in self.copy_events(ends, self._decode):
            self._count(portion)
        self._pulse.catch_up()
        return ends

    def _decode(self, partition: Partition, records: Sequence[Stored]) -> DecodedRows:
        offsets, _, values, _ = zip(*records, strict=True)
        found = self._decoder.decode(partition, offsets, values, time.time_ns() // 1000)
        unknown = np.full(len(found.rows), np.nan)
        table = tables.interactions(
            found.rows, unknown, found.made_up, self._layout, partition, found.offsets
        )
        return DecodedRows(table, found.rejects, np.flatnonzero(found.restamped))

    def _count(self, portion: Portion) -> None:
        metrics.EVENTS.inc(portion.rows)
        if bad := [reject for reject in portion.rejects if reject.fault]:
            metrics.BAD.inc(len(bad))
            at = f"{bad[0].partition}@{bad[0].offset}"
            log.warning("bad interactions", count=len(bad), first=at, error=str(bad[0].fault))
        closed = self._archive.index.swept_until
        if late := sum(
            int(np.sum(tables.microseconds(t["time"]) < closed)) for t in portion.tables
        ):
            metrics.LATE.inc(late)
            log.warning("events came after a window of theirs had closed", count=late)
