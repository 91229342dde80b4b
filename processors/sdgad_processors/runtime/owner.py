"""A role's threads: an owner runs one stage, and a standby copies another worker's state."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

import structlog
from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.records import Partition
from sdgad_processors.runtime.kafka_client import KafkaClient
from sdgad_processors.runtime.stage import OwnershipLost, Slice, Stage, StageClient
from sdgad_schemas.errors import UserError

# Starting again would meet these again. Any other Kafka error is waited out.
_LASTING = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
}
STALLED_AFTER = 300.0
_QUEUED_SLICES = 2  # of each partition

log = structlog.get_logger()


class Owner:
    """The agent offers it slices; it keeps the event loop free of commits and of the model."""

    def __init__(
        self,
        name: str,
        partitions: Sequence[Partition],
        open_client: Callable[[threading.Event], KafkaClient],
        open_stage: Callable[[StageClient], Stage],
        notify: Callable[[], object],
    ) -> None:
        self.name = name
        self.partitions = partitions
        self.failure: BaseException | None = None
        self.recovered = False
        self._notify = notify
        self._abandoned = threading.Event()
        self.client = open_client(self._abandoned)
        self._changed = threading.Condition()
        self._inbox: list[Slice] = []
        self._queued = dict.fromkeys(partitions, 0)
        self._cursors: dict[Partition, int] = {}
        self._wanted: list[Partition] = []
        self._stopping = False
        self._stepped_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=[open_stage], name=name, daemon=True)
        self._thread.start()

    @property
    def stalled(self) -> bool:
        """It has neither finished a step nor been seen waiting for the broker in a long time."""
        return time.monotonic() - max(self._stepped_at, self.client.waited_at) > STALLED_AFTER

    def requests(self) -> dict[Partition, int]:
        """The partitions that have room, and the offset to fetch in each."""
        with self._changed:
            return {p: self._cursors[p] for p in self._wanted if self._queued[p] < _QUEUED_SLICES}

    def offer(self, slices: Sequence[Slice]) -> None:
        """Takes only a slice that continues the last, so no fetch can skip or repeat a record."""
        with self._changed:
            for fetched in slices:
                if self._cursors.get(fetched.partition) == fetched.start:
                    self._cursors[fetched.partition] = fetched.end
                    self._queued[fetched.partition] += bool(fetched.offsets)
                    self._inbox.append(fetched)
                    self._changed.notify()

    def stop(self, grace: float) -> None:
        """Allows `grace` seconds for a last checkpoint; with none, memory is just discarded."""
        if not grace:
            self._abandoned.set()
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join(grace if self.recovered else 0)
        self._abandoned.set()
        self._thread.join()

    def _run(self, open_stage: Callable[[StageClient], Stage]) -> None:
        try:
            with closing(self.client):
                self._work(open_stage(self.client))
        except KafkaException as error:
            problem = error.args[0]
            kind = UserError if problem.code() in _LASTING else OwnershipLost
            self.failure = kind(f"Kafka refused {self.name}: {problem.str()}")
        except BaseException as error:  # noqa: BLE001 (the role raises it again)
            self.failure = _without_frames(error)
        self._notify()

    def _work(self, stage: Stage) -> None:
        self._cursors = stage.recover()
        self.client.acknowledge(dict(self._cursors))
        self.recovered = True
        log.info("recovered", owner=self.name)
        slices: list[Slice] = []
        while not self._stopping:
            for fetched in slices:
                stage.feed(fetched)
            self._make_room(stage, slices)
            self._stepped_at = time.monotonic()
            wake_at = min(stage.step(self._stepped_at), self._stepped_at + STALLED_AFTER / 2)
            self._make_room(stage, [])
            with self._changed:
                self._changed.wait_for(
                    lambda: self._inbox or self._stopping, wake_at - time.monotonic()
                )
                slices, self._inbox = self._inbox, []
        if not self._abandoned.is_set():
            stage.checkpoint(time.monotonic())

    def _make_room(self, stage: Stage, fed: list[Slice]) -> None:
        wanted = [partition for partition in self.partitions if stage.wants(partition)]
        with self._changed:
            before = self.requests().keys()
            self._wanted = wanted
            for fetched in fed:
                self._queued[fetched.partition] -= bool(fetched.offsets)
            if self.requests().keys() - before:
                self._notify()


class Standby:
    """`follow` goes on until the event that it is given is set."""

    def __init__(self, name: str, follow: Callable[[threading.Event], None]) -> None:
        self.failure: BaseException | None = None
        self._abandoned = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[follow], name=name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._abandoned.set()
        self._thread.join()

    def _run(self, follow: Callable[[threading.Event], None]) -> None:
        try:
            follow(self._abandoned)
        except BaseException as error:  # noqa: BLE001 (the role raises it again)
            self.failure = _without_frames(error)


def _without_frames(error: BaseException) -> BaseException:
    """The process goes on after `OwnershipLost`, and a traceback would keep its databases open."""
    return OwnershipLost(*error.args) if isinstance(error, OwnershipLost) else error
