"""All that the trainer was told."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sdgad_io.archive.index import Index, archive_folder
from sdgad_io.registry import Registry
from sdgad_io.service.loop import Setup
from sdgad_io.site import layouts
from sdgad_io.site.definition import find_site
from sdgad_io.site.stored_settings import StoredSettings
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings, RegistrySettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings
from sdgad_train.evaluation.split import divide


@dataclass(frozen=True)
class TrainerConfig:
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
        return archive_folder(self.trainer.data_dir, self.kafka.prefix)

    def find_setup(self, registry: Registry) -> Setup | None:
        """The settings over the site's or, before there is one, over what would found it."""
        stored = StoredSettings(registry.cluster)
        kafka, labelling = stored.fill(self.kafka), stored.fill(self.labelling)
        given = stored.fill(self.mapping)
        if site := find_site(registry.cluster):
            mapping = given.resolve(site.mapping)
            site.check(mapping, site.history, site.shape)
            scoring = replace(self.scoring, history=site.history)
            layout = layouts.resolve_layout(mapping, scoring, site.layout)
            return Setup(site.fill(kafka), mapping, layout, labelling)
        registry.refresh()
        layout = layouts.DEFAULT
        if live := next(registry.live_bundles(), None):
            default, layout = InputMapping.from_dict(live.manifest.mapping), live.manifest.layout
        elif index := Index.read(self.folder):
            default = index.mapping
        elif given.given:
            default = InputMapping()
        else:
            return None
        mapping = given.resolve(default)
        return Setup(
            kafka, mapping, layouts.resolve_layout(mapping, self.scoring, layout), labelling
        )
