"""Random payments with planted anomalies, and untrained models to run on them."""

import numpy as np
import torch

from sdgad_core.bundle.bundle import Bundle, serialise
from sdgad_core.bundle.manifest import Manifest, checksum
from sdgad_core.events.layout import DAY, HOUR, SECOND, Layout
from sdgad_core.inputs.activity import PAUSE
from sdgad_core.inputs.clock import SESSION
from sdgad_core.inputs.preparation import Preparation
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders import ENCODERS
from sdgad_core.model.sdgad import SDGAD, to_device
from sdgad_core.state import MemoryGraph

LAYOUT = Layout(("amount", "fee"), ("category",), history=8)
AWKWARD = Layout(("amount", "fee", "flat"), ("category", "town"), history=40)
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


def awkward_events(seed):
    """Ties, gaps on each boundary, late events, payments to oneself, and odd values."""
    random, size = np.random.default_rng(seed), 3000
    events = np.zeros(size, AWKWARD.event)
    events["id"] = np.arange(size)
    accounts = random.integers(-(2**63), 2**63 - 1, 200)
    events["src"], events["dst"] = accounts[random.zipf(1.5, (2, size)) % 200]
    seconds = [0, 0, 1e-6, 1, PAUSE - 2, PAUSE - 1, PAUSE, SESSION, 5000.5, 86_400]
    gaps = random.choice(np.multiply(seconds, SECOND).astype(int), size)
    gaps[size // 2] = 400 * DAY
    events["time"] = np.cumsum(gaps) - 300 * DAY - 3 * DAY * (random.random(size) < 0.02)
    events["numeric"][:, :2] = random.lognormal(3, 2, (size, 2)) * random.choice([1, -1], (size, 2))
    for value, share in ((np.nan, 0.3), (3e38, 0.01), (0, 0.05)):
        events["numeric"][:, 1][random.random(size) < share] = value
    events["numeric"][:, 2] = 7
    events["categorical"] = random.zipf(1.3, (size, 2)) % 60
    return events


def batch_of(events, layout=LAYOUT):
    return MemoryGraph(layout).observe(events)


def prepared(events, anomalous, layout=LAYOUT, with_entries=False):
    """Fitted to the first events, as many as the mask has."""
    classes = np.flatnonzero(~anomalous), np.flatnonzero(anomalous)
    return Preparation.fit(layout, batch_of(events, layout), *classes, with_entries)


def prepared_for(layout, awkward, with_entries=False):
    """It takes batches with all the features of `awkward_events`, and uses those of `layout`."""
    events = np.zeros(len(awkward), layout.event)
    for field in ("id", "src", "dst", "time"):
        events[field] = awkward[field]
    for kind, places in zip(("numeric", "categorical"), AWKWARD.places_of(layout), strict=True):
        events[kind] = awkward[kind][:, places]
    own = prepared(events, np.arange(2000) % 9 == 0, layout, with_entries)
    return Preparation.of(own.weights(), layout, own.columns, AWKWARD)


def model_inputs(model, batch):
    return to_device(model.preparation(batch), CPU)


def untrained(layout=LAYOUT, encoder="compact", seed=0):
    """Its inputs are scaled, and no weight is zero, so that every input reaches the score."""
    torch.manual_seed(seed)
    events, labels = traffic(400, layout)
    preparation = prepared(events, labels == 1, layout, ENCODERS[encoder].reads_entries)
    model = SDGAD(preparation, Architecture(encoder=encoder))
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
        columns=model.preparation.columns,
    )
    return Bundle(manifest, weights)
