import pytest
import torch

from sdgad_core.model.flow import Flow

MEMBERS = 2


def random_flow(dimensions, couplings=3):
    torch.manual_seed(0)
    flow = Flow(MEMBERS, dimensions, couplings).double().requires_grad_(False)
    for parameter in flow.parameters():
        parameter.normal_(std=0.3)
    return flow


def random_points(dimensions, count):
    return torch.randn(MEMBERS, dimensions, count, dtype=torch.float64)


def inverse(flow, latent):
    moved, fixed = latent.chunk(2, 1)
    for coupling in reversed(flow.couplings):
        shift, _, log_scale = coupling(fixed, torch.zeros_like(fixed))
        moved, fixed = fixed, (moved - shift) / log_scale.exp()
    return torch.cat([moved, fixed], 1)


@pytest.mark.parametrize("couplings", [1, 2, 5])
def test_the_inverse_inverts(couplings):
    flow, points = random_flow(6, couplings), random_points(6, 50)
    latent, _ = flow(points)
    assert not torch.allclose(latent.sort(1).values, points.sort(1).values)
    torch.testing.assert_close(inverse(flow, latent), points)


def test_the_log_determinant_is_autograds_and_members_are_independent():
    flow = random_flow(6)
    for point in random_points(6, 5).split(1, -1):
        jacobian = torch.autograd.functional.jacobian(lambda x: flow(x)[0], point).squeeze()
        own = torch.stack([jacobian[0, :, 0], jacobian[1, :, 1]])
        torch.testing.assert_close(flow(point)[1][:, 0], own.slogdet().logabsdet)
        assert not jacobian[0, :, 1].any()


def test_each_members_density_integrates_to_one():
    axis = torch.linspace(-25, 25, 501, dtype=torch.float64)
    grid = torch.cartesian_prod(axis, axis).T.expand(MEMBERS, -1, -1)
    density = (2 * random_flow(2).log_likelihood(grid)).exp()
    assert (density.sum(1) * 0.1**2).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_a_new_flow_is_a_standard_normal():
    points = random_points(4, 20)
    expected = torch.distributions.Normal(0, 1).log_prob(points).mean(1)
    torch.testing.assert_close(Flow(MEMBERS, 4, 3).double().log_likelihood(points), expected)


def test_scales_are_bounded_however_far_the_point():
    _, log_determinant = random_flow(6, couplings=3)(1e6 * random_points(6, 100))
    assert log_determinant.abs().max() <= 3 * 3 * 1.9 + 1e-9
