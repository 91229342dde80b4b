"""`sdgad score`."""

from pathlib import Path

import click

from sdgad_cli.options import (
    file_argument,
    labels_option,
    model_option,
    settings_options,
    table_option,
)
from sdgad_cli.output.text import say
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings


@click.command()
@file_argument
@model_option
@table_option
@click.option(
    "--batch-size",
    metavar="N",
    type=click.IntRange(min=1),
    default=4096,
    show_default=True,
    help="Events in each call to the model. It changes speed and memory, not scores.",
)
@labels_option
@settings_options
def score(
    file: Path,
    model: Path,
    out: Path,
    batch_size: int,
    labels: Path | None,
    labelling: LabelSettings,
    given: MappingSettings,
    files: FileSettings,
    scoring: ScoringSettings,
) -> None:
    """Write id,score,flagged for each event in FILE, in its row order.

    Frauds are fed back as reports from when they were known: those of --labels and, under a
    --label-delay, those of FILE's label column.
    """
    from sdgad_cli.datasets import open_dataset
    from sdgad_io.files.event_file import EventFile
    from sdgad_io.files.writing import check_output, write_scores

    check_output(out, file, labels)
    with (
        open_dataset(file, given, files, scoring, model) as dataset,
        dataset.reported(labels, labelling, EventFile) as data,
    ):
        from sdgad_core.bundle.bundle import Bundle
        from sdgad_train.evaluation.backtest import score_events

        bundle = Bundle.load(model)
        data.on_model(bundle.preparation(dataset.layout).reads_reports, data.source.reports)
        scores = score_events(data.source, bundle, scoring, batch_size, dataset.progress)
        flagged = write_scores(data.file.ids(), scores, bundle.manifest.threshold, out)
    say([*data.notes, f"Wrote {len(scores):,} scores to {out}; {flagged:,} are flagged."])
