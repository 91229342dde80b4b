"""Random walks of one step that favour recent interactions, seeded by the event.

All of it is integer arithmetic that cannot overflow. A float rounded differently on another device
could move a walk, and with it the score.
"""

from itertools import accumulate

import torch
from torch import Tensor, nn

from sdgad_core.events.layout import SECOND

_WORD = 2**32 - 1
# The odds fall by 1% in a tick, which is exp(−αt) at the authors' α of 10⁻⁶ a second.
_TICK, _TICKS = 10_000 * SECOND, 1200
_NEWEST_ODDS = 2**22


class WalkSampler(nn.Module):
    odds: Tensor  # [_TICKS], ending in 0

    def __init__(self, walks: int) -> None:
        super().__init__()
        self.walks = walks
        odds = accumulate(range(1, _TICKS), lambda last, _: last * 99 // 100, initial=_NEWEST_ODDS)
        self.register_buffer("odds", torch.tensor(list(odds)), persistent=False)

    def forward(self, seeds: Tensor, ages: Tensor, present: Tensor) -> Tensor:
        """How many of each endpoint's walks take each of its entries, as [2, N, L].

        The newest entry is last. Walks are drawn with replacement. An empty history has none.
        """
        absent = present == 0
        ticks = (ages - ages[..., -1:]) // _TICK
        ends = self.odds[ticks.clamp(0, _TICKS - 1)].masked_fill(absent, 0).cumsum(-1)
        points = _draws(seeds, self.walks) * ends[..., -1:] >> 32
        passed = (points[..., None, :] < ends[..., None]).sum(-1)
        return passed.diff(prepend=torch.zeros_like(passed[..., :1]))


def _draws(seeds: Tensor, count: int) -> Tensor:
    """[2, N, count] uniform 32-bit numbers."""
    state = _mix(_mix(seeds & _WORD) ^ (seeds >> 32 & _WORD))
    counters = torch.arange(1, 2 * count + 1, device=seeds.device).view(2, 1, count)
    return _mix(state[:, None] ^ _mix(counters))


def _mix(words: Tensor) -> Tensor:
    """A bijection of 32-bit words, in which each bit moves about half of the others."""
    for _ in range(2):
        words = (words ^ words >> 16) * 0x45D9F3B & _WORD
    return words ^ words >> 16
