"""`sdgad trainer`."""

import click

from sdgad_cli.options import with_settings
from sdgad_cli.signals import stop_anywhere
from sdgad_schemas.settings.kafka import KafkaSettings, RegistrySettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.trainer import TrainerSettings
from sdgad_schemas.settings.training import TrainingSettings


@click.command()
@click.option("--once", is_flag=True, help="Catch up, train, apply the gate and exit.")
@click.option(
    "--reread",
    is_flag=True,
    help="First archive anew all that Kafka holds, as after a wrong mapping.",
)
@with_settings(
    settings=TrainerSettings,
    labelling=LabelSettings,
    kafka=KafkaSettings,
    registry=RegistrySettings,
    mapping=MappingSettings,
    training=TrainingSettings,
    scoring=ScoringSettings,
)
def trainer(
    once: bool,
    reread: bool,
    settings: TrainerSettings,
    labelling: LabelSettings,
    kafka: KafkaSettings,
    registry: RegistrySettings,
    mapping: MappingSettings,
    training: TrainingSettings,
    scoring: ScoringSettings,
) -> None:
    """Archive events and labels, retrain, and let a better model take over."""
    if not once:
        stop_anywhere()

    import structlog

    from sdgad_train.trainer.config import TrainerConfig

    config = TrainerConfig(kafka, settings, registry, mapping, labelling, training, scoring)

    from sdgad_train.trainer.service import Trainer

    if once:
        Trainer(config, click.echo, reread).run_once()
    else:
        Trainer(config, structlog.get_logger().info, reread).serve()
