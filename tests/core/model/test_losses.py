import math

import pytest
import torch
from torch import tensor

from sdgad_core.model.losses import (
    Objective,
    bi_boundary_loss,
    distillation_loss,
    ranking_loss,
    restriction_loss,
)
from sdgad_core.model.sdgad import Outputs


def softplus(x):
    return math.log1p(math.exp(x))


def at_radius(*radii, log_likelihood=0.0):
    """Events whose A = √(‖E′‖ + 1) − 1 is given, and which the projection leaves unmoved."""
    points = tensor([[(radius + 1) ** 2 - 1, 0.0] for radius in radii]).T
    return Outputs(points, points, torch.full((len(radii),), log_likelihood))


@pytest.mark.parametrize(
    ("normal", "anomalous", "total"),
    [(0.35, 0.6, 0), (0.1, 0.6, 0.2), (0.9, 0.6, 0.5), (0.35, 0.45, 0.05), (0.35, 50, 0)],
    ids=["in place", "normal too near", "normal too far", "anomaly too near", "anomaly far away"],
)
def test_restriction_wants_normals_in_the_shell_and_anomalies_clear_of_it(normal, anomalous, total):
    loss = restriction_loss(at_radius(normal), at_radius(anomalous), r_min=0.3, r_max=0.4)
    assert loss.item() == pytest.approx(total / 2, abs=1e-6)


def test_restriction_keeps_an_anomaly_near_its_residual():
    turned = Outputs(tensor([[0.0], [4.0]]), tensor([[3.0], [0.0]]), tensor([0.0]))
    loss = restriction_loss(at_radius(0.35), turned, r_min=0.3, r_max=0.4)
    squared_error, cosine = (3**2 + 4**2) / 2, 0
    assert loss.item() == pytest.approx((squared_error + 1 - cosine) / 2)


def test_the_boundaries_penalise_only_those_on_the_wrong_side():
    """B_n, the median, is -0.3, and B_a is -0.4."""
    normal = tensor([-0.9, -0.5, -0.3, -0.2, -0.1], requires_grad=True)
    anomalous = tensor([-0.8, -0.35, -0.1], requires_grad=True)
    loss = bi_boundary_loss(normal, anomalous, alpha=0.5, tau=0.1)
    expected = (softplus(0.6) + softplus(0.2)) / 2 + (softplus(0.05) + softplus(0.3)) / 2
    assert loss.item() == pytest.approx(expected)

    loss.backward()
    assert normal.grad.sign().tolist() == [-1, -1, 0, 0, 0]  # none reaches B_n itself
    assert anomalous.grad.sign().tolist() == [0, 1, 1]


def test_separated_classes_cost_nothing_at_the_boundaries():
    assert bi_boundary_loss(tensor([-0.2, -0.1]), tensor([-0.31]), alpha=0, tau=0.1) == 0


def test_ranking_sets_an_anomaly_against_each_normal_event_and_against_all_at_once():
    loss = ranking_loss(tensor([1.0, -1.0]), tensor([0.0]))
    pairs, together = (softplus(-1) + softplus(1)) / 2, math.log(1 + math.exp(-1) + math.exp(1))
    assert loss.item() == pytest.approx(pairs + together)


def test_distillation_wants_the_teachers_differences_at_any_level():
    log_odds = tensor([-3.0, 0.0, 2.0])
    assert distillation_loss(torch.stack([5 - log_odds, -1 - log_odds]), log_odds) == 0
    one_member_errs = torch.stack([tensor([-2.0, 0.0, 2.0]) - log_odds, -log_odds])
    assert distillation_loss(one_member_errs, log_odds).item() == pytest.approx(4 / 2)


def test_each_member_is_judged_alone():
    torch.manual_seed(0)
    normal, anomalous = (
        Outputs(*torch.randn(2, 3, 4, size), torch.randn(3, size)) for size in (200, 10)
    )
    alone = [
        Objective()(*(Outputs._make(t[member] for t in each) for each in (normal, anomalous)))
        for member in range(3)
    ]
    torch.testing.assert_close(Objective()(normal, anomalous), sum(alone) / 3)


def test_the_objective_weighs_its_terms():
    normal, anomalous = at_radius(0.6, log_likelihood=-2.0), at_radius(1.0, log_likelihood=-2.5)
    loss = Objective(boundary=3, restriction=5, ranking=7, tau=0.1, r_max=0.4)(normal, anomalous)
    assert loss.item() == pytest.approx(2 + 3 * softplus(0.05) + 5 * 0.1 + 7 * 2 * softplus(-0.5))
