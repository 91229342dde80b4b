"""Where each input partition goes on, should its topic have lost records or been made again."""

from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from sdgad_io.kafka.records import Partition
from sdgad_processors.runtime.config import WorkerConfig
from sdgad_processors.runtime.positions import InputPosition, SequencerPosition
from sdgad_processors.runtime.stage import StageClient
from sdgad_schemas.errors import UserError

log = structlog.get_logger()


class StartOffsets:
    def __init__(
        self,
        config: WorkerConfig,
        client: StageClient,
        stored: SequencerPosition,
        inputs: Sequence[Partition],
    ) -> None:
        self._config = config
        self._client = client
        known = [*stored.inputs, *stored.reports]
        # A topic that is no longer an input keeps its place, in case it becomes one again.
        self.positions = {Partition(at.topic, at.partition): at for at in known}
        self.topic_ids: dict[str, str] = {}
        self.lost = 0  # offsets that are skipped
        if not config.embedded:
            self._notice_recreated(stored.topic_ids, inputs)
        self.positions |= {partition: self._resume(partition) for partition in inputs}

    def _notice_recreated(self, former: dict[str, str], inputs: Sequence[Partition]) -> None:
        """Such a topic may already have grown past its position, and look whole."""
        own = self._config.topics.sequencer_positions
        ids = self._client.topic_ids([own, *{partition.topic for partition in inputs}])
        if former.get(own) != ids.get(own):  # a mirror elsewhere keeps offsets, but not ids
            former = {}
        self.topic_ids = former | ids
        for topic in sorted(name for name in former if former[name] != self.topic_ids[name]):
            if not self._config.worker.skip_lost_input:
                raise UserError(
                    f"{topic} was deleted and made again, so its last events may be lost. To read "
                    "it from its start, start the sequencer once with --skip-lost-input."
                )
            log.warning("reading a recreated topic from its start", topic=topic)
            self.positions = {p: at for p, at in self.positions.items() if p.topic != topic}

    def _resume(self, partition: Partition) -> InputPosition:
        start = self._client.start(partition)
        at = self.positions.get(partition) or InputPosition(*partition, passed=start)
        if not self._config.worker.skip_lost_input:
            return at
        if at.passed > self._client.end(partition):
            log.warning("reading a truncated partition from its start", partition=str(partition))
            return InputPosition(*partition, passed=start)
        held = [distance for distance in at.held if at.passed - distance >= start]
        if lost := max(start - at.passed, 0) + len(at.held) - len(held):
            log.warning("skipping lost input", partition=str(partition), offsets=lost)
            self.lost += lost
        rest = InputPosition.of(partition, max(at.passed, start), held)
        return replace(at, passed=rest.passed, packed=rest.packed)
