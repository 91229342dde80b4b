import pytest
import torch

from sdgad_core.model.calibration import Calibration


def fitted(normal):
    calibration = Calibration()
    calibration.fit(normal.double(), alpha=0.01)
    return calibration


@pytest.mark.parametrize("normal", [torch.linspace(-9, 1, 101), torch.zeros(1)])
def test_close_likelihoods_never_tie_even_far_out(normal):
    magnitudes = torch.logspace(-3, 9, 20_000, dtype=torch.float64)
    scores = fitted(normal)(torch.cat([-magnitudes.flip(0), magnitudes]))
    assert scores.dtype == torch.float64
    assert (scores.diff() < 0).all()
    assert 0 < scores[-1] < 1e-6
    assert 1 - 1e-6 < scores[0] < 1


@pytest.mark.parametrize(("lowest", "above"), [(-9, 10), (0.99, 0)], ids=["spread", "bunched"])
def test_at_most_alpha_of_normal_events_score_above_a_half(lowest, above):
    normal = torch.linspace(lowest, 1, 1000, dtype=torch.float64)
    scores = fitted(normal)(normal)
    assert (scores > 0.5).sum() == above
    assert scores.median().item() == pytest.approx(0.1, abs=0.01)
