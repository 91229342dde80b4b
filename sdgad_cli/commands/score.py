"""`sdgad score`."""

from pathlib import Path

import click

from sdgad_cli.options import file_argument, model_option, settings_options, table_option
from sdgad_schemas.settings.inputs import FileSettings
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
@settings_options
def score(
    file: Path,
    model: Path,
    out: Path,
    batch_size: int,
    given: MappingSettings,
    files: FileSettings,
    scoring: ScoringSettings,
) -> None:
    """Write id,score,flagged for each event in FILE, in its row order."""
    from sdgad_cli.datasets import open_dataset
    from sdgad_io.files.writing import check_output, write_scores

    check_output(out, reads=file)
    with (
        open_dataset(file, given, files, scoring, model) as dataset,
        dataset.unlabelled() as events,
    ):
        from sdgad_core.bundle.bundle import Bundle
        from sdgad_train.evaluation.backtest import score_events

        bundle = Bundle.load(model)
        scores = score_events(events, bundle, scoring, batch_size, dataset.progress)
        flagged = write_scores(events.ids(), scores, bundle.manifest.threshold, out)
    click.echo(f"Wrote {len(scores):,} scores to {out}; {flagged:,} are flagged.")
