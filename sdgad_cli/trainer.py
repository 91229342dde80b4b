"""`sdgad trainer`."""

import click

from schemas.labels import LabelSettings
from schemas.mapping import MappingSettings
from schemas.settings import KafkaSettings, RegistrySettings, ScoringSettings
from schemas.trainer import TrainerSettings
from schemas.training import TrainingSettings
from sdgad_cli.options import with_settings
from sdgad_cli.signals import stop_anywhere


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

    from train.trainer.config import Config

    config = Config(kafka, settings, registry, mapping, labelling, training, scoring)

    from train.trainer.service import Trainer

    if once:
        Trainer(config, click.echo, reread).run_once()
    else:
        Trainer(config, structlog.get_logger().info, reread).serve()
