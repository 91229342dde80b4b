"""Trains the default model on simulated payments, and compares its reasons with the planted causes.

python -m benchmarks.reasons [--seeds 0,1,2] [--models FOLDER]
"""

from pathlib import Path

import click
import pandas as pd

from benchmarks.reasons.alerts import judged_alerts, simulated, trained
from benchmarks.reasons.planted_causes import PATTERNS
from sdgad_core.bundle.bundle import Bundle
from sdgad_schemas.settings.training import TrainingSettings

_UNSEEN = 1000  # added to a seed, for payments among other people
_HEADS = "Alerts on", "Alerts", "Planted cause", "Pattern alone", "No reason", "Ordinary reasons"


@click.command(help=__doc__)
@click.option("--seeds", default="0,1,2", show_default=True)
@click.option("--events", default=100_000, show_default=True)
@click.option("--rings", default=5, show_default=True)
@click.option("--models", type=click.Path(path_type=Path), help="Keep the models here, for reuse.")
def main(seeds: str, events: int, rings: int, models: Path | None) -> None:
    runs = {}
    for seed in map(int, seeds.split(",")):
        kept = models and models / f"{events}-{rings}-{seed}"
        if kept and kept.exists():
            bundle = Bundle.load(kept)
        else:
            bundle = trained(*simulated(events, rings, seed), TrainingSettings(seed=seed))
            if kept:
                bundle.save(kept)
        runs[seed] = judged_alerts(*simulated(events, rings, seed + _UNSEEN), bundle)

    alerts = pd.concat(runs.values())
    groups = {str(scenario): alerts[alerts.scenario == scenario] for scenario in PATTERNS}
    groups["all fraud"] = alerts[alerts.scenario != "honest"]
    groups |= {
        f"all fraud, seed {seed}": run[run.scenario != "honest"] for seed, run in runs.items()
    }
    groups["honest payments"] = alerts[alerts.scenario == "honest"]
    click.echo(f"| {' | '.join(_HEADS)} |\n{'|---' * len(_HEADS)}|")
    for name, group in groups.items():
        if len(group):
            click.echo(f"| {name} | {len(group):,} | {' | '.join(_shares(group))} |")


def _shares(alerts: pd.DataFrame) -> list[str]:
    planted = (alerts.scenario != "honest").all()
    named = [f"{alerts[column].mean():.1%}" if planted else "" for column in ("cause", "pattern")]
    ordinary = alerts.ordinary.sum() / max(alerts.reasons.sum(), 1)
    return [*named, f"{(alerts.reasons == 0).mean():.1%}", f"{ordinary:.1%}"]


if __name__ == "__main__":
    main()
