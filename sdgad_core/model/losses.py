"""The objective of Eq. 7. docs/design/model.md says where and why it departs from the paper."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, softplus

from sdgad_core.model.sdgad import Outputs

# Brings a log-likelihood per dimension toward [-1, 0], where the paper's τ is measured.
_RESCALE = 10.0
_ANOMALY_CLEARANCE = 0.1


@dataclass(frozen=True, kw_only=True)
class Objective:
    """L_ML + λ₁ L_BO + λ₂ L_RR, and a ranking term. With `ranking` at 0 it is the paper's.

    Each member of an ensemble is judged alone, and their losses are averaged.
    """

    alpha: float = 0.01
    tau: float = 0.1
    r_min: float = 0.396
    r_max: float = 0.4
    boundary: float = 1.0  # λ₁
    restriction: float = 0.5  # λ₂
    ranking: float = 20.0
    distillation: float = 60.0  # where there is a teacher

    def __call__(self, normal: Outputs, anomalous: Outputs) -> Tensor:
        high, low = normal.log_likelihood, anomalous.log_likelihood
        boundary = bi_boundary_loss(high / _RESCALE, low / _RESCALE, self.alpha, self.tau)
        restriction = restriction_loss(normal, anomalous, self.r_min, self.r_max)
        return (
            -high.mean()
            + self.boundary * boundary
            + self.restriction * restriction
            + self.ranking * ranking_loss(high, low)
        )


def restriction_loss(normal: Outputs, anomalous: Outputs, r_min: float, r_max: float) -> Tensor:
    """Eq. 5, averaged over the batch: normal events lie in a thin shell, and anomalies outside it.

    An anomaly's projection also stays close to its residual, in distance and in direction.
    """
    inside, outside = _radius(normal.projected), _radius(anomalous.projected)
    interval = (inside - r_max).relu() + (r_min - inside).relu()
    discrimination = (r_max + _ANOMALY_CLEARANCE - outside).relu()
    distance = (anomalous.projected - anomalous.residual).square().mean(-2)
    direction = 1 - cosine_similarity(anomalous.projected, anomalous.residual, dim=-2)
    return torch.cat([interval, discrimination + distance + direction], -1).mean()


def bi_boundary_loss(normal: Tensor, anomalous: Tensor, alpha: float, tau: float) -> Tensor:
    """Eq. 6, on rescaled log-likelihoods: normals belong above B_n and anomalies below B_n − τ.

    B_n is the α-quantile of the normals. Only those on the wrong side are penalised: the boundary
    moves with the normals, so pushing on all of them never ends.
    """
    boundary = normal.detach().quantile(alpha, dim=-1, keepdim=True)
    return _mean_violation(boundary - normal) + _mean_violation(anomalous - (boundary - tau))


def ranking_loss(normal: Tensor, anomalous: Tensor) -> Tensor:
    """Every anomaly should be less likely than every normal event.

    The mean over pairs is a smooth 1 − AUROC. The second term sets each anomaly against all
    normals at once, so the least likely of them count most, as they do in an alert queue.
    """
    normal, anomalous = normal.float(), anomalous.float()
    pairs = softplus(anomalous[..., None] - normal[..., None, :])
    return pairs.mean() + softplus(anomalous + (-normal).logsumexp(-1, keepdim=True)).mean()


def distillation_loss(log_likelihood: Tensor, log_odds: Tensor) -> Tensor:
    """−log p should follow a teacher's log odds of an anomaly, up to a constant for each member.

    A label says the same of every normal event. The odds say which of them were near misses.
    """
    return (log_likelihood + log_odds).var(-1).mean()


def _radius(projected: Tensor) -> Tensor:
    """The paper's A = √(‖E′‖ + 1) − 1."""
    norm: Tensor = torch.linalg.vector_norm(projected, dim=-2)
    return (norm + 1).sqrt() - 1


def _mean_violation(excess: Tensor) -> Tensor:
    violates = excess > 0
    return ((softplus(excess) * violates).sum(-1) / violates.sum(-1).clamp(min=1)).mean()
