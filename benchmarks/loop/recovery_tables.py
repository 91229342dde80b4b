"""What the runs of the recovery benchmark show, on the true labels."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from sdgad_train.synthetic import Kind

NEW_KIND = Kind.FAN_IN

_LAST_ROUNDS = 3

Run = dict[str, NDArray]


def tables(results: Path) -> str:
    """Means over the seeds, ×100."""
    runs: dict[float, list[Run]] = defaultdict(list)
    for path in sorted(results.glob("*.parquet")):
        table = pq.read_table(path)
        columns = {name: np.array(table[name].to_pylist()) for name in table.column_names}
        runs[float(path.stem.split(",")[0])].append(columns)

    lines = []
    for name, measure in ("Recall of the known kinds", _known_recall), ("AP", _ap):
        for declined, seeds in sorted(runs.items()):
            for model in ("frozen_", "") if declined == min(runs) else ("",):
                means = np.mean([_by_round(run, measure, model) for run in seeds], axis=0)
                lines.append(_row(name, "frozen" if model else f"{declined:.0%}", *means))
    rounds = range(len(means))
    lines = [
        _row("Measure", "Declined", *map(str, rounds)),
        "|---" * (2 + len(rounds)) + "|",
        *lines,
    ]

    heads = (
        "Declined",
        "Seeds",
        "Promoted",
        "Worst fall in recall",
        "Precision",
        "AP",
        "New kind's AP",
    )
    lines += ["", _row(*heads), "|---" * len(heads) + "|"]
    for declined, seeds in sorted(runs.items()):
        promoted = sum(len(set(run["model"])) - 1 for run in seeds)
        falls = (
            np.subtract(*(_by_round(run, _known_recall, model) for model in ("frozen_", ""))).max()
            for run in seeds
        )
        ends = np.mean([_at_the_end(run) for run in seeds], axis=0)
        lines.append(_row(f"{declined:.0%}", str(len(seeds)), str(promoted), max(falls), *ends))
    return "\n".join(lines)


def _by_round(run: Run, measure, model: str) -> list[float]:
    return [measure(run, run["round"] == number, model) for number in np.unique(run["round"])]


def _at_the_end(run: Run) -> tuple[float, float, float]:
    last = run["round"] > run["round"].max() - _LAST_ROUNDS
    new_or_honest = (run["kind"] == NEW_KIND) | (run["label"] == 0)
    return (
        run["label"][last & run["flagged"]].mean(),
        _ap(run, last),
        _ap(run, last & new_or_honest),
    )


def _known_recall(run: Run, rows: NDArray[np.bool_], model: str = "") -> float:
    return run[f"{model}flagged"][rows & (run["label"] == 1) & (run["kind"] != NEW_KIND)].mean()


def _ap(run: Run, rows: NDArray[np.bool_], model: str = "") -> float:
    return average_precision_score(run["label"][rows], run[f"{model}score"][rows])


def _row(*cells: str | float) -> str:
    texts = (cell if isinstance(cell, str) else f"{100 * cell:.1f}" for cell in cells)
    return f"| {' | '.join(texts)} |"
