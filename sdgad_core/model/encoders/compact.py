"""The compact encoder: a two-layer network over both endpoints' summaries."""

import torch
from torch import Tensor, nn

from sdgad_core.inputs.preparation import Inputs, Widths
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.protocol import Embeddings


class CompactEncoder(nn.Module):
    """embeddings = output(relu(own(histories) + event(current event, histories)))

    Without the event, the second term is left out. The members of an ensemble lie side by side in
    the hidden layer, and each has its own output.
    """

    reads_entries = False

    def __init__(self, widths: Widths, architecture: Architecture) -> None:
        super().__init__()
        members, hidden, width = architecture.members, architecture.hidden, architecture.width
        self.dropout = architecture.dropout
        self.own = nn.Linear(2 * widths.context, members * hidden)
        self.event = nn.Linear(2 * (widths.event + widths.context), members * hidden, bias=False)
        bound = hidden**-0.5
        self.output = nn.Parameter(torch.empty(members, 2 * width, hidden).uniform_(-bound, bound))

    def forward(self, inputs: Inputs[Tensor]) -> Embeddings:
        event, histories = inputs.event.flatten(end_dim=1), inputs.context.flatten(end_dim=1)
        if self.training:
            # Anomalies are few, and histories are detailed enough to learn each of them by heart.
            histories = histories * self._mask(histories)
        own = torch.addmm(self.own.bias[:, None], self.own.weight, histories)
        with_event = torch.addmm(own, self.event.weight, torch.cat([event, histories]))
        views = [with_event.relu_(), own.relu_()]
        if self.training:
            # One mask serves both embeddings, or their difference would be mostly noise.
            mask = self._mask(own)
            views = [view * mask for view in views]
        return Embeddings._make(map(self._embed, views))

    def _embed(self, hidden: Tensor) -> Tensor:
        both = self.output @ torch.unflatten(hidden, 0, (len(self.output), -1))
        return torch.unflatten(both, 1, (2, -1)).mT

    def _mask(self, like: Tensor) -> Tensor:
        return torch.rand_like(like).ge_(self.dropout).div_(1 - self.dropout)
