"""The model alone, from contexts in host memory to scores in host memory, beside eager PyTorch.

python -m benchmarks.scoring [--device cuda] [--encoder tcl --size paper] [--half-precision]

It imports only the core, so it runs on a bare PyTorch image. Speed does not depend on the weights,
so they are untrained, and the payments are random.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from sdgad_core.bundle.bundle import Bundle, serialise
from sdgad_core.bundle.manifest import Manifest, checksum
from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import DAY, Layout
from sdgad_core.inputs.preparation import Preparation
from sdgad_core.model.encoders import PRESETS, encoder_named
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph

_EVENTS = 131_072
_MAX_CALLS = 100
_PASSES = 5


def payments(layout: Layout) -> Batch:
    """As in MOOC, a few payers are active at a time, payees are few, and histories are full."""
    random, events = np.random.default_rng(0), np.zeros(2 * _EVENTS, layout.event)
    events["id"] = np.arange(len(events))
    events["src"] = events["id"] // 200 + random.integers(0, 50, len(events))
    events["dst"] = -1 - random.integers(0, 100, len(events))
    events["time"] = np.sort(random.integers(0, 30 * DAY, len(events)))
    events["numeric"] = random.lognormal(3, 1, events["numeric"].shape)
    return MemoryGraph(layout).observe(events)[_EVENTS:]


def bundle_of(model: SDGAD) -> Bundle:
    weights = serialise(model)
    manifest = Manifest(
        layout=model.preparation.layout,
        architecture=model.architecture,
        mapping={},
        threshold=0.5,
        split=(1, 0, 0),
        seed=0,
        tuned_on="training",
        metrics={},
        weights_checksum=checksum(weights),
        columns=model.preparation.columns,
    )
    return Bundle(manifest, weights)


def rate(score: Callable[[Batch], object], batches: list[Batch]) -> float:
    score(batches[0])
    began = time.perf_counter()
    for batch in batches:
        score(batch)
    return sum(map(len, batches)) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--encoder", default="compact")
    parser.add_argument("--size", default="small")
    parser.add_argument("--half-precision", action="store_true")
    options = parser.parse_args()

    torch.set_num_threads(1)
    preset = PRESETS[options.encoder, options.size]
    layout = Layout(("a", "b", "c", "d"), (), preset.history)
    events, with_entries = payments(layout), encoder_named(options.encoder).reads_entries
    preparation = Preparation.fit(layout, events, np.arange(80, 4096), np.arange(80), with_entries)
    model = SDGAD(preparation, preset.architecture).eval()
    scorer = Scorer(bundle_of(model), layout, options.device, 1, options.half_precision)
    model.to(scorer.device)

    def eager(batch: Batch) -> object:
        """The same inputs, and then the network as one torch operation after another."""
        return model.score(batch).cpu().numpy()

    print(
        f"Events a second on {scorer.device}, one thread; medians of {_PASSES} alternating passes"
    )
    print(f"{'batch':>8}{'sdgad':>12}{'eager':>12}{'ratio':>8}")
    for size in 40, 256, 2048, 16_384:
        batches = [events[at : at + size] for at in range(0, len(events), size)[:_MAX_CALLS]]
        passes = [(rate(scorer.score, batches), rate(eager, batches)) for _ in range(_PASSES)]
        ours, theirs = map(statistics.median, zip(*passes, strict=True))
        ratio = statistics.median(a / b for a, b in passes)
        print(f"{size:>8,}{ours:>12,.0f}{theirs:>12,.0f}{ratio:>8.1f}")


if __name__ == "__main__":
    main()
