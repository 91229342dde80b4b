"""`sdgad train`."""

import os
from pathlib import Path

import click

from schemas.errors import UserError
from schemas.labels import LabelSettings
from schemas.mapping import MappingSettings
from schemas.settings import FileSettings, ScoringSettings
from schemas.training import TrainingSettings
from sdgad_cli.files import dataset, file_argument, labels_option, reading_flags, say, suggest
from sdgad_cli.options import PATH, with_settings
from sdgad_cli.progress import progress_bars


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
    from train.parts import divide
    from train.summary import training_lines

    mapping = given.resolve()
    divide(0, training.split)
    _check_folder(out)
    if training.encoder != TrainingSettings().encoder:
        from sdgad_core.encoders import encoder_named

        encoder_named(training.encoder)
    with progress_bars() as progress:
        events = dataset(file, mapping, given, files, scoring, progress)
        with events.for_training(labels, labelling) as (data, mapping):
            from train.fitting import fit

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
