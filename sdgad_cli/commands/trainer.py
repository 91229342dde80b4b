"""`sdgad trainer`."""

import click

from sdgad_cli.options import settings_options
from sdgad_cli.signals import exit_on_signal
from sdgad_schemas.settings.kafka import KafkaSettings, RegistrySettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.retraining import TrainerSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings


@click.command()
@click.option("--once", is_flag=True, help="Catch up, train, apply the gate and exit.")
@click.option(
    "--reread",
    is_flag=True,
    help="First archive anew all that Kafka holds, as after a wrong mapping.",
)
@settings_options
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
    """Archive events, labels and decisions, retrain, and let a better model take over."""
    if not once:
        exit_on_signal()

    import structlog

    from sdgad_train.trainer.config import TrainerConfig

    config = TrainerConfig(kafka, settings, registry, mapping, labelling, training, scoring)

    from sdgad_train.trainer.service import Trainer

    Trainer(config, click.echo if once else structlog.get_logger().info, once, reread).run()
