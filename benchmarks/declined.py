"""Training on a history in which a former system declined payments, judged on the true labels.

python -m benchmarks.declined
"""

from collections import defaultdict
from functools import partial

import click
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import sdgad
from sdgad_train.synthetic import simulate

_SPLIT = (0.55, 0.15, 0.3)


def _figures(model: sdgad.Model, payments: pd.DataFrame) -> tuple[float, float, float]:
    scored = model.score(payments).tail(round(_SPLIT[-1] * len(payments)))
    fraud, flagged = payments["label"][scored.index] == 1, scored["flagged"]
    ap = average_precision_score(fraud, scored["score"])
    return ap, fraud[flagged].mean(), flagged[fraud].mean()


@click.command(help=__doc__)
@click.option("--events", default=80_000, show_default=True)
@click.option("--seed", "seeds", type=int, multiple=True, default=(0, 1, 2), show_default=True)
@click.option("--steps", default=400, show_default=True, help="Of descent, in each trial.")
def main(events: int, seeds: tuple[int, ...], steps: int) -> None:
    rows = defaultdict(list)
    for seed in seeds:
        features = {"numeric": ["amount"], "categorical": ["category"]}
        train = partial(sdgad.train, split=_SPLIT, seed=seed, steps=steps, **features)
        payments = simulate(events, seed=seed).to_pandas()
        rows["Nothing", "true labels"].append(_figures(train(payments), payments))

        former = train(simulate(events // 2, seed=100 + seed).to_pandas())
        flagged = former.score(payments)["flagged"]
        large = payments["amount"] > payments["amount"].quantile(0.98)
        systems = {"A model's alerts": flagged, "The largest 2%": large, "Both": flagged | large}
        for system, stopped in systems.items():
            history = payments.drop(columns="label").assign(stopped=stopped)
            chargebacks = payments.loc[(payments["label"] == 1) & ~stopped, ["id"]]
            for name, said in ("not told", {}), ("`--declined`", {"declined": "stopped"}):
                model = train(history, labels=chargebacks, maturity="0d", **said)
                rows[system, name].append(_figures(model, payments))

    click.echo("| Declined | Training | AP | Precision | Recall |\n|---|---|---|---|---|")
    for names, found in rows.items():
        cells = (*names, *(f"{100 * mean:.1f}" for mean in np.mean(found, axis=0)))
        click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
