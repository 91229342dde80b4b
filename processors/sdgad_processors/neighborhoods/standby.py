"""A copy of another worker's state partition, kept fresh so that taking it over is quick."""

import threading

import structlog
from confluent_kafka import KafkaException

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_processors.neighborhoods.table import ChangelogCut, StateTable, restore
from sdgad_processors.runtime.stage import OwnershipLost

_PAUSE = 1.0  # seconds

log = structlog.get_logger()


def follow_changelog(
    cluster: Cluster, changelog: Partition, table: StateTable, abandoned: threading.Event
) -> None:
    """It reads only what is committed, so its disk is like any other: behind, and never ahead."""

    def check() -> None:
        if abandoned.is_set():
            raise OwnershipLost("the standby was given up")

    applied = table.applied()
    start = 0 if applied is None else applied + 1
    while not abandoned.wait(_PAUSE):
        try:
            end = cluster.stable_end(changelog)
            fetches = cluster.read(changelog, start, end, check)
            for offset in restore(table, changelog, start, fetches, cluster.start):
                start = offset
            start = max(start, end)
        except ChangelogCut as cut:  # its worker may have the only whole copy of another partition
            log.error("a standby cannot be made", error=str(cut))
            return
        except KafkaException as error:
            log.warning("a standby is behind", of=str(changelog), error=str(error))
