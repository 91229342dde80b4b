"""A copy of another worker's state partition, kept fresh so that taking it over is quick."""

import threading

import structlog
from confluent_kafka import KafkaException

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_processors.neighborhoods.table import ChangelogCut, StateTable, restore
from sdgad_processors.runtime.stage import Disowned, without_frames

_PAUSE = 1.0  # seconds

log = structlog.get_logger()


class Standby:
    """It reads only what is committed, so its disk is like any other: behind, and never ahead."""

    def __init__(self, cluster: Cluster, changelog: Partition, table: StateTable) -> None:
        self._cluster = cluster
        self._changelog = changelog
        self._table = table
        self.failure: BaseException | None = None
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"standby {changelog}", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._over.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            self._follow()
        except BaseException as error:  # noqa: BLE001 (the role raises it again)
            self.failure = without_frames(error)

    def _follow(self) -> None:
        applied = self._table.applied()
        start = 0 if applied is None else applied + 1
        while not self._over.wait(_PAUSE):
            try:
                end = self._cluster.stable_end(self._changelog)
                fetches = self._cluster.read(self._changelog, start, end, self._check)
                for offset in restore(
                    self._table, self._changelog, start, fetches, self._cluster.start
                ):
                    start = offset
                start = max(start, end)
            except (
                ChangelogCut
            ) as cut:  # its worker may have the only whole copy of another partition
                log.error("a standby cannot be made", error=str(cut))
                return
            except KafkaException as error:
                log.warning("a standby is behind", of=str(self._changelog), error=str(error))

    def _check(self) -> None:
        if self._over.is_set():
            raise Disowned("the standby was given up")
