"""All that the trainer was told."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from schemas.errors import UserError
from schemas.labels import LabelSettings
from schemas.mapping import InputMapping, MappingSettings
from schemas.settings import KafkaSettings, RegistrySettings, ScoringSettings
from schemas.trainer import TrainerSettings
from schemas.training import TrainingSettings
from sdgad_core.layout import Layout
from sdgad_io.archive.index import Index
from sdgad_io.columns import layout_of
from sdgad_io.kafka.site import find_site
from sdgad_io.registry import Registry
from train.parts import divide


class Fields(NamedTuple):
    """What the site's workers keep, or will keep."""

    mapping: InputMapping
    history: int
    expiry: int | None

    @property
    def layout(self) -> Layout:
        return layout_of(self.mapping, self.history, self.expiry)


@dataclass(frozen=True)
class Config:
    kafka: KafkaSettings
    trainer: TrainerSettings
    registry: RegistrySettings
    mapping: MappingSettings
    labelling: LabelSettings
    training: TrainingSettings
    scoring: ScoringSettings

    def __post_init__(self) -> None:
        divide(0, self.training.split)
        if not (self.training.split[0] and self.training.split[2]):
            raise UserError(
                "The trainer learns from the first part of --split, and its gate uses the last, so "
                "neither can be 0."
            )

    @property
    def folder(self) -> Path:
        return Path(self.trainer.data_dir, f"{self.kafka.prefix}-archive")

    @property
    def maturing(self) -> bool:
        return self.labelling.maturity is not None

    def fields(self, registry: Registry) -> Fields | None:
        """The settings over the site's mapping or, before there is one, what would found it."""
        if site := find_site(registry.cluster):
            mapping = self.mapping.resolve(site.mapping)
            site.check(mapping, site.history, site.shape)
            return Fields(mapping, site.history, site.expiry)
        registry.refresh()
        if live := next(registry.live_bundles(), None):
            default = InputMapping.from_dict(live.manifest.mapping)
        elif index := Index.read(self.folder):
            default = index.mapping
        elif self.mapping.given:
            default = InputMapping()
        else:
            return None
        return Fields(self.mapping.resolve(default), self.scoring.history, self.scoring.expiry())
