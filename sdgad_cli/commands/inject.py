"""The command that adds the paper's synthetic anomalies to a file."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import click
from msgspec import Meta, Struct, structs

from sdgad_cli.file_options import file_argument, suggest, table_option
from sdgad_cli.options import with_settings
from sdgad_cli.output.progress import progress_bars
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.training import TrainingSettings

_TRAINING = TrainingSettings()


class _Draw(Struct, frozen=True, kw_only=True):
    """Named as training's settings are, so that one TOML file gives both commands one split."""

    split: Annotated[
        tuple[float, float, float],
        Meta(description="Shares for training, validation and test. Train with the same."),
    ] = _TRAINING.split
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="Seed of the draws.")] = _TRAINING.seed


@click.command()
@file_argument
@table_option
@click.option(
    "--rate", metavar="X", default=0.01, show_default=True, help="Copies for each real event."
)
@click.option(
    "--type-field",
    metavar="TEXT",
    default="type",
    show_default=True,
    help="The new column, which holds T, S or T-S.",
)
@with_settings(draw=_Draw, given=MappingSettings, files=FileSettings)
def inject(
    file: Path,
    out: Path,
    rate: float,
    type_field: str,
    draw: _Draw,
    given: MappingSettings,
    files: FileSettings,
) -> None:
    """Add labelled anomalies to FILE: copies with another time, payee or both."""
    from sdgad_io.files import check_output, write_table
    from sdgad_train.evaluation.split import divide
    from sdgad_train.synthetic import injection
    from sdgad_train.synthetic.injected_file import read_original, with_copies

    if not 0 < rate <= 1:
        raise UserError(f"--rate takes a share above 0 and up to 1, such as 0.01; found {rate:g}.")
    if not type_field.strip():
        raise UserError("--type-field needs a name.")
    mapping = given.resolve()
    divide(0, draw.split)
    check_output(out, reads=file)
    with progress_bars() as progress:
        require = [field for field in (given.id, given.label) if field]
        original = read_original(file, mapping, files, require, progress)
        copies = injection.inject(original.events, draw.split, rate, draw.seed)
        write_table(with_copies(original, copies, mapping, type_field, draw.seed), out, progress)

    counts = Counter(copies.types.tolist())
    found = ", ".join(f"{counts[name]:,} {name}" for name in injection.TYPES)
    click.echo(f"Wrote {len(original.events):,} real events to {out}, and copies: {found}.")
    if not original.is_labelled:
        click.echo(f"There were no labels in {mapping.label!r}, so every real event is labelled 0.")
    split = ",".join(map(str, draw.split))
    suggest("train", out, *_flags(given), "--split", split, "--out", "model")


def _flags(given: MappingSettings) -> list[str]:
    """The output keeps the input's names, so training needs the same mapping."""
    flags = []
    for key, value in structs.asdict(given).items():
        if value or value is False:
            flags.append(f"--{'no-' * (value is False)}{key.replace('_', '-')}")
        if value and value is not True:
            flags.append(",".join(value) if isinstance(value, tuple) else value)
    return flags
