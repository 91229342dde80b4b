"""`sdgad evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import click
import msgspec

from sdgad_cli.options import (
    PATH,
    file_argument,
    json_option,
    labels_option,
    model_option,
    policy_option,
    settings_options,
)
from sdgad_cli.output.text import say
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.money import MoneySettings
from sdgad_schemas.settings.scoring import ScoringSettings


class _SplitSettings(msgspec.Struct, frozen=True, kw_only=True):
    split: Annotated[
        tuple[float, float, float] | None,
        msgspec.Meta(description="Shares for training, validation and test (default the model's)."),
    ] = None


@click.command()
@file_argument
@model_option
@json_option(help="Print one JSON object, with fractions.")
@click.option("--report", type=PATH, metavar="FILE.html", help="Also write a page of charts.")
@click.option("--baseline", metavar="FIELD", help="Your own score, to compare; higher is riskier.")
@click.option("--by", metavar="FIELD", help="Also measure each of its values among the anomalies.")
@policy_option(help="Also measure its decisions and rules, beside the model alone.")
@labels_option
@settings_options
def evaluate(
    file: Path,
    model: Path,
    as_json: bool,
    report: Path | None,
    baseline: str | None,
    by: str | None,
    policy: Path | None,
    labels: Path | None,
    labelling: LabelSettings,
    given: MappingSettings,
    files: FileSettings,
    money: MoneySettings,
    part: _SplitSettings,
    scoring: ScoringSettings,
) -> None:
    """Measure a model, or a policy too, on the test part of FILE: its newest events."""
    from sdgad_cli.datasets import decider_for, open_dataset, read_policy
    from sdgad_io.files.reading import ExtraField
    from sdgad_io.files.writing import check_html
    from sdgad_train.evaluation.split import divide

    if part.split:
        divide(0, part.split)
    if report:
        check_html(report, reads=file)
    extras = [ExtraField("--baseline", baseline, numeric=True)] if baseline is not None else []
    extras += [ExtraField("--by", by, numeric=False)] if by is not None else []
    rules = read_policy(policy)
    with open_dataset(file, given, files, scoring, model, rules) as dataset:
        decider = decider_for(dataset, rules, policy)
        amount = money.feature(dataset.layout.numeric) if rules else None
        text = report is not None or decider.reads_text
        with dataset.labelled(
            labels, labelling, need_labels=True, extras=extras, text=text
        ) as data:
            from sdgad_cli.output.evaluation import as_lines, as_object
            from sdgad_core.bundle.bundle import Bundle
            from sdgad_train.evaluation.evaluate import evaluate_model
            from sdgad_train.report import write_report

            mapping, bundle, progress = dataset.mapping, Bundle.load(model), dataset.progress
            found = evaluate_model(
                data, mapping, bundle, scoring, part.split, progress, decider, amount
            )

    if as_json:
        for doubt in (*data.warnings, *found.warnings):
            click.echo(doubt, err=True)
        click.echo(json.dumps(as_object(found, data.counts)))
    else:
        say([*data.notes, *found.warnings, *as_lines(found, by)])
    if report:
        write_report(report, found.report_data)
        click.echo(f"Wrote the report to {report}.", err=as_json)
