"""`sdgad threshold`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sdgad_cli.options import model_option
from sdgad_cli.output.text import say
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.loading import SettingsLoader
from sdgad_schemas.settings.training import ThresholdSettings

if TYPE_CHECKING:
    from sdgad_train.evaluation.thresholds import Curve

_ALERT_RATES = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_PRECISIONS = (0.95, 0.9, 0.8, 0.5, 0.25)
_COLUMNS = {"alert_rate": "Alert rate", "precision": "Precision", "recall": "Recall", "f1": "F1"}


# These are flags alone: a variable meant for `train` must not turn a look into a change.
@click.command()
@model_option
@click.option("--precision", metavar="X", help="Catch as much as this allows, such as 0.8.")
@click.option("--alert-rate", metavar="X", help="Flag this share of events, such as 0.002.")
@click.option("--best-f1", is_flag=True, help="Balance precision and recall, as train does.")
@click.option("--value", metavar="X", type=float, help="Flag from this score, between 0 and 1.")
def threshold(
    model: Path, precision: str | None, alert_rate: str | None, best_f1: bool, value: float | None
) -> None:
    """Change a model's threshold without retraining or, with no choice, show the options."""
    from sdgad_core.bundle.manifest import read_manifest
    from sdgad_train.evaluation.summary import threshold_lines
    from sdgad_train.evaluation.thresholds import curve_of, with_threshold

    choices = best_f1 + sum(choice is not None for choice in (precision, alert_rate, value))
    if choices > 1:
        raise UserError("Give one of --precision, --alert-rate, --best-f1 and --value.")
    wanted = SettingsLoader({"precision": precision, "alert_rate": alert_rate}, {}).load(
        ThresholdSettings
    )
    if not choices:
        manifest = read_manifest(model)
        say([*threshold_lines(manifest), "", *_option_lines(curve_of(manifest))])
        return

    from sdgad_core.bundle.bundle import Bundle

    bundle = Bundle.load(model)
    curve = curve_of(bundle.manifest)
    if value is not None:
        choice = curve.choose_value(value)
    else:
        choice = curve.choose_best_f1() if best_f1 else curve.choose(wanted)
    manifest = with_threshold(bundle.manifest, choice)
    replace(bundle, manifest=manifest).save(model)
    click.echo(
        f"Wrote model {manifest.version} to {model}. `sdgad model push` takes it to workers."
    )
    say(threshold_lines(manifest))


def _option_lines(curve: "Curve") -> Iterator[str]:
    cuts: dict[str, int | None] = {f"--alert-rate {r:g}": curve.within(r) for r in _ALERT_RATES}
    if curve.has_both_classes:
        cuts |= {f"--precision {p:g}": curve.reaching(p) for p in _PRECISIONS}
        cuts["--best-f1"] = curve.best_f1()
    columns = {key: name for key, name in _COLUMNS.items() if key in curve.figures(0)}
    yield f"{'Choice':<20}{'Threshold':>10}" + "".join(f"{n:>12}" for n in columns.values())
    for flag, cut in cuts.items():
        if cut is None:
            yield f"{flag:<20} out of reach"
            continue
        figures = curve.figures(cut)
        shares = "".join(f"{figures[key]:>12.2%}" for key in columns)
        yield f"{flag:<20}{figures['threshold']:>10.4f}{shares}"
