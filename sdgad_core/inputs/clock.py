"""The time of an event, against everyone's week and against the endpoint's own day."""

import math

import torch
from torch import Tensor, nn

from sdgad_core.events.layout import DAY, HOUR, SECOND
from sdgad_core.inputs.constants import SESSION, WEEK
from sdgad_core.inputs.history import History
from sdgad_core.inputs.shapes import Summary

_PRIOR_EVENTS = 15.0  # draws an hour with little evidence toward the average


class ClockInputs(nn.Module):
    traffic: Tensor  # [WEEK]: the log ratio of each hour's events to those expected

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("traffic", torch.zeros(WEEK))

    def fit(self, times: Tensor) -> None:
        """An hour of the week that training never covered is an average one, not a quiet one."""
        hours = times // HOUR
        first, span = hours.amin(), hours.amax() - hours.amin() + 1
        covered = span // WEEK + ((torch.arange(WEEK).to(hours) - first) % WEEK < span % WEEK)
        counts = torch.stack([(hours % WEEK).bincount(minlength=WEEK), covered * len(hours) / span])
        found, expected = counts + counts.roll(1, 1) + counts.roll(-1, 1) + _PRIOR_EVENTS
        self.traffic = (found / expected).log()

    def forward(self, history: History) -> Summary:
        time = history.events.time
        angle = time % DAY * (2 * math.pi / DAY)
        earlier = (history.ages - SESSION).relu_().sign_().mul_(history.present)
        alike = (history.ages * (SECOND / DAY)).frac_().mul_(2 * math.pi).cos_().mul_(earlier)
        event = {
            "time_of_day": torch.stack([angle.sin(), angle.cos()])[:, None],
            "traffic": self.traffic[time // HOUR % WEEK],
            "usual_hour": alike.sum(0) / (earlier.sum(0) + 1),
        }
        return Summary(event, {})
