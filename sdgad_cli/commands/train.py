"""`sdgad train`."""

import os
from pathlib import Path

import click

from sdgad_cli.file_options import (
    dataset,
    file_argument,
    labels_option,
    reading_flags,
    say,
    suggest,
)
from sdgad_cli.options import PATH, with_settings
from sdgad_cli.output.progress import progress_bars
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings


@click.command()
@file_argument
@click.option("--out", type=PATH, required=True, help="The folder for the bundle.")
@labels_option
@with_settings(
    labelling=LabelSettings,
    given=MappingSettings,
    files=FileSettings,
    training=TrainingSettings,
    scoring=ScoringSettings,
)
def train(
    file: Path,
    out: Path,
    labels: Path | None,
    labelling: LabelSettings,
    given: MappingSettings,
    files: FileSettings,
    training: TrainingSettings,
    scoring: ScoringSettings,
) -> None:
    """Fit a model on the events in FILE, with whatever labels there are."""
    from sdgad_train.evaluation.split import divide
    from sdgad_train.evaluation.summary import training_lines

    mapping = given.resolve()
    divide(0, training.split)
    _check_folder(out)
    if training.encoder != TrainingSettings().encoder:
        from sdgad_core.model.encoders import encoder_named

        encoder_named(training.encoder)
    with progress_bars() as progress:
        events = dataset(file, mapping, given, files, scoring, progress)
        with events.for_training(labels, labelling) as (data, mapping):
            from sdgad_train.fitting.fit import fit

            bundle = fit(data.source, mapping, training, scoring, progress)
            bundle.save(out)

    manifest = bundle.manifest
    say([*data.remarks, f"Wrote model {manifest.version} to {out}."])
    say(training_lines(manifest, training))
    if "ap" in manifest.metrics and training.split[-1]:
        suggest("evaluate", file, "--model", out, *reading_flags(files, labels, labelling))
    else:
        scores = f"{file.stem}-scores.csv"
        suggest("score", file, "--model", out, "--out", scores, *reading_flags(files))


def _check_folder(out: Path) -> None:
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UserError(f"Cannot save the model in {out}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot save the model in {out}: {nearest} is read-only.")
