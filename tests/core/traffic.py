"""Random payments with planted anomalies, and untrained models to run on them."""

import numpy as np
import torch

from sdgad_core.bundle.bundle import Bundle, serialise
from sdgad_core.bundle.manifest import Manifest, checksum
from sdgad_core.events.layout import DAY, HOUR, SECOND, Layout
from sdgad_core.inputs.tensors import Selection
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.state import MemoryGraph

LAYOUT = Layout(("amount", "fee"), ("category",), history=8)
START = 20_000 * DAY
CPU = torch.device("cpu")


def traffic(size, layout=LAYOUT, seed=0):
    """Events and labels. An anomaly is large for its payer, though not for payers in general."""
    random = np.random.default_rng(seed)
    events = np.zeros(size, layout.event)
    events["id"] = random.integers(-(2**62), 2**62, size)
    events["src"], events["dst"] = random.integers(0, 40, size), random.integers(30, 50, size)
    events["time"] = START + np.sort(random.integers(0, size * HOUR // 10, size)) // SECOND * SECOND
    labels = (random.random(size) < 0.04).astype(np.float32)
    usual = events["src"] / 4 + 2.5 * labels
    events["numeric"] = np.exp(random.normal(usual[:, None], 0.3, events["numeric"].shape))
    events["numeric"][:, 1:][random.random(size) < 0.2] = np.nan
    events["categorical"] = random.integers(0, 6, events["categorical"].shape)
    return events, labels


def tensors_of(events, layout=LAYOUT):
    return Selection(layout, layout)(MemoryGraph(layout).observe(events), CPU)


def untrained(layout=LAYOUT, encoder="compact", seed=0):
    """Its inputs are scaled, and no weight is zero, so that every input reaches the score."""
    torch.manual_seed(seed)
    events, labels = traffic(400, layout)
    model = SDGAD(layout, Architecture(encoder=encoder))
    model.preparation.fit(tensors_of(events, layout), torch.from_numpy(labels == 1))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return model.eval()


def bundle_of(model):
    weights = serialise(model)
    manifest = Manifest(
        layout=model.preparation.layout,
        architecture=model.architecture,
        mapping={"numeric": {"fee": "fee", "amount": "payload.amt"}},
        threshold=0.625,
        split=(0.7, 0.15, 0.15),
        seed=0,
        tuned_on="validation",
        metrics={"auroc": 0.5},
        weights_checksum=checksum(weights),
    )
    return Bundle(manifest, weights)
