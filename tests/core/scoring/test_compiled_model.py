"""The compiled model is the torch modules', column for column and score for score."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from sdgad_core.events.layout import DAY, SECOND, Layout
from sdgad_core.inputs.constants import PAUSE, SESSION
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.history import History
from sdgad_core.inputs.shapes import join
from sdgad_core.inputs.summaries import Summaries
from sdgad_core.inputs.tensors import Selection
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.sdgad import SDGAD
from sdgad_core.scoring.scorer import Scorer
from sdgad_core.state import MemoryGraph
from tests.core.traffic import CPU, bundle_of

STORED = Layout(("amount", "fee", "flat"), ("category", "town"), history=40)
SIZE = 3000


def awkward_events(seed):
    """Ties, gaps on each boundary, late events, payments to oneself, and odd values."""
    random = np.random.default_rng(seed)
    events = np.zeros(SIZE, STORED.event)
    events["id"] = np.arange(SIZE)
    accounts = random.integers(-(2**63), 2**63 - 1, 200)
    events["src"], events["dst"] = accounts[random.zipf(1.5, (2, SIZE)) % 200]
    seconds = [0, 0, 1e-6, 1, PAUSE - 2, PAUSE - 1, PAUSE, SESSION, 5000.5, 86_400]
    gaps = random.choice(np.multiply(seconds, SECOND).astype(int), SIZE)
    gaps[SIZE // 2] = 400 * DAY
    events["time"] = np.cumsum(gaps) - 300 * DAY - 3 * DAY * (random.random(SIZE) < 0.02)
    events["numeric"][:, :2] = random.lognormal(3, 2, (SIZE, 2)) * random.choice([1, -1], (SIZE, 2))
    for value, share in ((np.nan, 0.3), (3e38, 0.01), (0, 0.05)):
        events["numeric"][:, 1][random.random(SIZE) < share] = value
    events["numeric"][:, 2] = 7
    events["categorical"] = random.zipf(1.3, (SIZE, 2)) % 60
    return events


def fitted_on(batch, layout, architecture):
    torch.manual_seed(0)
    model, tensors = SDGAD(layout, architecture).eval(), Selection(layout, STORED)(batch, CPU)
    model.preparation.fit(tensors[:2000], torch.arange(2000) % 9 == 0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=parameter.shape[-1] ** -0.5)
    model.calibration.fit(model.log_likelihood(tensors), alpha=0.01)
    return model, tensors


@pytest.mark.parametrize(
    "layout",
    [
        *(replace(STORED, history=length) for length in (1, 2, 3, 13, 32, 40)),
        Layout((), (), 8),
        Layout(("fee",), ("town",), 8),
    ],
    ids=str,
)
def test_the_columns_agree(layout):
    batch = MemoryGraph(STORED).observe(awkward_events(layout.history))
    model, tensors = fitted_on(batch, layout, Architecture())
    history = History(tensors, layout.history)
    kinds = [join(kind, history.size.shape) for kind in model.preparation.summary(history)]
    expected = torch.cat(kinds, -1).movedim(-1, 0)
    with bundle_of(model).arrays() as weights:
        summaries = Summaries(layout, STORED, Fitted.of(weights, layout))
    for rows in (slice(None), slice(1), slice(7, 40)):
        found = np.concatenate(list(summaries.in_blocks(batch[rows], 700)), -1)
        np.testing.assert_allclose(found, expected[..., rows], rtol=0, atol=3e-6)


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture(width=8, hidden=32, couplings=2, members=4),
        Architecture(width=3, hidden=5, couplings=3, residual=False),
    ],
)
@pytest.mark.parametrize("layout", [STORED, Layout((), (), 1), Layout(("fee",), ("town",), 8)])
def test_the_scores_agree(layout, architecture):
    batch = MemoryGraph(STORED).observe(awkward_events(0))
    model, tensors = fitted_on(batch, layout, architecture)
    expected = model.score(tensors).numpy()
    assert expected.std() > 0.005
    found = Scorer(bundle_of(model), STORED).score(batch)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_it_loads_no_torch(tmp_path):
    batch = MemoryGraph(STORED).observe(awkward_events(0))
    bundle_of(fitted_on(batch, STORED, Architecture())[0]).save(tmp_path)
    program = (
        "import pathlib, sys, sdgad_processors.worker;"
        "import sdgad_processors.scorer.model_loader as loading;"
        "import sdgad_train.evaluation.backtest;"
        "bundle = loading.Bundle.load(pathlib.Path(sys.argv[1]));"
        "loading.Scorer(bundle, bundle.manifest.layout);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
