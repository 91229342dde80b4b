"""What the commands on files share: their arguments, opening the data, and the next step."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sdgad_cli.options import PATH
from sdgad_io.progress import Progress
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings

if TYPE_CHECKING:
    from sdgad_io.files.dataset import Dataset

file_argument = click.argument("file", type=PATH)
model_option = click.option("--model", type=PATH, required=True, help="A bundle that train wrote.")
table_option = click.option(
    "--out", type=PATH, required=True, help="A .csv, .csv.gz, .jsonl or .parquet file."
)
labels_option = click.option(
    "--labels", type=PATH, help="A list of labels by event id, such as chargebacks."
)


def mapping_for(model: Path, given: MappingSettings) -> InputMapping:
    from sdgad_core.bundle.manifest import read_manifest

    stored = InputMapping.from_dict(read_manifest(model).mapping)
    mapping = given.resolve(stored).for_files()
    # Not an error, since settings that are shared with workers may name more.
    known = {*stored.numeric, *stored.categorical}
    for name in sorted({*mapping.numeric, *mapping.categorical} - known):
        click.echo(f"The model has no feature {name!r}, so it will not affect scores.", err=True)
    return mapping


def dataset(
    file: Path,
    mapping: InputMapping,
    given: MappingSettings,
    files: FileSettings,
    scoring: ScoringSettings,
    progress: Progress,
    model: Path | None = None,
) -> "Dataset":
    from sdgad_core.bundle.manifest import read_manifest
    from sdgad_core.scoring.devices import resolve_device
    from sdgad_io.files.dataset import Dataset
    from sdgad_io.site import layouts

    resolve_device(scoring.device)  # a wrong one is refused before the file is read
    default = read_manifest(model).layout if model else layouts.DEFAULT
    layout = layouts.resolve_layout(mapping, scoring, default)
    return Dataset(file, mapping, given, layout, files, progress)


def reading_flags(
    files: FileSettings, labels: Path | None = None, labelling: LabelSettings | None = None
) -> list[str | Path]:
    """A bundle does not record how its files were read, so the next command must say so again."""
    labelling = labelling or LabelSettings()
    flags = {
        "--columns": ",".join(files.columns or ()),
        "--delimiter": files.delimiter,
        "--labels": labels and str(labels),
        "--label-fields": ",".join(labelling.label_fields or ()),
        "--maturity": labelling.maturity,
    }
    words: list[str | Path] = [w for flag, value in flags.items() if value for w in (flag, value)]
    return [*words, "--labels-are-fraud"] if labelling.labels_are_fraud else words


def say(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line)


def suggest(*arguments: str | Path) -> None:
    click.echo(f"Next: sdgad {shlex.join(map(str, arguments))}")
