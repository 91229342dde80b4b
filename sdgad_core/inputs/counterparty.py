"""Whether and when the endpoints have met, and how their circles of peers look and overlap."""

import torch
from torch import Tensor

from sdgad_core.inputs.constants import CIRCLE, LOW_BITS
from sdgad_core.inputs.history import History, log_seconds
from sdgad_core.inputs.shapes import Columns, Summary


def summary(history: History) -> Summary:
    nodes, present = history.events.nodes, history.present
    met = _met(history)
    by_direction = torch.stack([met * history.outgoing, met * history.incoming])
    back = torch.arange(len(met), 0, -1, device=met.device)[:, None, None]

    peers = _short_peers(history)
    repeats = _equal(peers[:-1], peers[1:]) * present[:-1]
    circle, within = peers[-CIRCLE:], present[-CIRCLE:]
    own, shared = _occurrences(circle, circle), _occurrences(circle, circle.flip(1))
    event = {
        "met": met.amax(0),
        "meetings": by_direction.sum(1).log1p_(),
        "since_meeting": history.since(by_direction),
        "since_first_meeting": log_seconds((history.ages * met).amax(0)),
        "share_met": history.share(met),
        "met_last": met[-1],
        "met_lately": (met / back).amax(0),
        "shared_peers": shared.sign_().mul_(within).sum(0).log1p_(),
        "to_itself": nodes == nodes.flip(0),
    }
    context = {
        "distinct_peers": (within / own).sum(0) / history.size.clamp(1, CIRCLE),
        "repeated_peers": repeats.sum(0) / (history.size - 1).clamp_(min=1),
    }
    return Summary(event, context)


def entries(history: History) -> Columns:
    peers = _short_peers(history)
    return {
        "met": _met(history),
        "in_own_history": _occurrences(peers, peers).log_(),
        "in_other_history": _occurrences(peers, peers.flip(1)).log1p_(),
    }


def _met(history: History) -> Tensor:
    return _equal(history.past.peer, history.events.nodes.flip(0)) * history.present


def _short_peers(history: History) -> Tensor:
    """31 bits of a hash tell a few dozen peers apart, and leave -1 free to stand for no entry."""
    return (history.past.peer.int() & LOW_BITS) | (history.present.int() - 1)


def _occurrences(peers: Tensor, among: Tensor) -> Tensor:
    return _equal(among[:, None], peers).sum(0, dtype=peers.dtype).float()


def _equal(left: Tensor, right: Tensor) -> Tensor:
    """Comparing into the operands' type is vectorised; comparing into booleans is not."""
    return torch.eq(left, right, out=left.new_empty(0))
