"""All that a worker was told, and what it found on the cluster."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from schemas.errors import UserError
from schemas.mapping import InputMapping, MappingSettings
from schemas.settings import KafkaSettings, ScoringSettings, WorkerSettings
from sdgad_core.manifest import Manifest, read_manifest
from sdgad_io import values
from sdgad_io.kafka.site import Site
from sdgad_io.kafka.topics import Shape, Topics

_RESERVED_MB = 640  # for the program itself, and for events on their way


@dataclass(frozen=True)
class Config:
    kafka: KafkaSettings
    worker: WorkerSettings
    scoring: ScoringSettings
    mapping: MappingSettings
    model: Path | None
    embedded: bool = False  # that broker gives no topic ids, and its commit markers no checksums
    pushed: Manifest | None = None  # the registry's live model, while there is no site

    @cached_property
    def topics(self) -> Topics:
        return Topics.of(self.kafka)

    @cached_property
    def manifest(self) -> Manifest | None:
        return read_manifest(self.model) if self.model else None

    @property
    def addresses(self) -> list[str]:
        """The brokers as HOST:PORT. librdkafka takes PLAINTEXT:// before one; aiokafka does not."""
        return [broker.rpartition("://")[2] for broker in self.kafka.brokers]

    @property
    def checkpoint_interval(self) -> float:
        return self.worker.checkpoint_interval_ms / 1000

    @property
    def batch_wait(self) -> float:
        return self.worker.batch_wait_ms / 1000

    @property
    def rocksdb_bytes(self) -> int:
        return self._state_bytes * 3 // 4

    @property
    def uncommitted_bytes(self) -> int:
        """The rest, over three: the producer and RocksDB each copy what a checkpoint writes."""
        return self._state_bytes // 4 // 3

    @property
    def _state_bytes(self) -> int:
        return (self.worker.memory_mb - _RESERVED_MB) << 20

    @property
    def names_fields(self) -> bool:
        """Whether this worker could found a site."""
        return self.mapping.given or self.manifest is not None or self.pushed is not None

    def site(self, stored: Site | None, shape: Shape) -> Site:
        """What a sequencer goes on with, or founds."""
        history = self.scoring.history
        mapping = self.input_mapping(stored, shape, history)
        return replace(
            stored or Site.found(mapping, history, shape),
            mapping=mapping,
            expiry=self.scoring.expiry(),
            repeat_window=self.scoring.repeat_span(),
        )

    def input_mapping(self, site: Site | None, shape: Shape, history: int) -> InputMapping:
        """The settings, over the bundle's mapping, over the one that the site began with."""
        default = site.mapping if site else InputMapping()
        if manifest := self.manifest or (None if site else self.pushed):
            default = InputMapping.from_dict(manifest.mapping).over(default)
            if manifest.layout.history > history:
                raise UserError(
                    f"The model looks back {manifest.layout.history} interactions, and "
                    f"--history keeps {history}."
                )
        mapping = self.mapping.resolve(default)
        if site:
            site.check(mapping, history, shape)
        return mapping

    def alerting(self, mapping: InputMapping) -> range:
        """The event times at which alerts are raised."""
        after, before = self.worker.alert_after, self.worker.alert_before
        times = range(
            values.EARLIEST if after is None else _time("--alert-after", after, mapping),
            values.LATEST + 1 if before is None else _time("--alert-before", before, mapping),
        )
        if not times:
            raise UserError("--alert-before must be later than --alert-after.")
        return times


def _time(flag: str, text: str, mapping: InputMapping) -> int:
    try:
        return values.time(text, mapping.time_unit, mapping.date_order)
    except ValueError as problem:
        raise UserError(f"{flag} {problem}; found {text!r}.") from None
