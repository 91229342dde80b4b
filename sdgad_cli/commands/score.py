"""`sdgad score`."""

from pathlib import Path

import click

from sdgad_cli.file_options import dataset, file_argument, mapping_for, model_option, table_option
from sdgad_cli.options import with_settings
from sdgad_cli.output.progress import progress_bars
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
@with_settings(given=MappingSettings, files=FileSettings, scoring=ScoringSettings)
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
    from sdgad_io.files import check_output, write_scores

    check_output(out, reads=file)
    mapping = mapping_for(model, given)
    with (
        progress_bars() as progress,
        dataset(file, mapping, given, files, scoring, progress, model).unlabelled() as events,
    ):
        from sdgad_core.bundle.bundle import Bundle
        from sdgad_train.evaluation.file_scores import score_events

        bundle = Bundle.load(model)
        scores = score_events(events, bundle, scoring, batch_size, progress)
        flagged = write_scores(events.ids(), scores, bundle.manifest.threshold, out)
    click.echo(f"Wrote {len(scores):,} scores to {out}; {flagged:,} are flagged.")
