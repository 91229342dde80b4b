"""Merges the input partitions by event time."""

from collections.abc import Sequence
from math import inf

import numpy as np
from numpy.typing import NDArray

from sdgad_processors.sequencer.buffer import Buffer
from sdgad_processors.sequencer.decoding import Arrivals


def release(buffers: Sequence[Buffer], limit: int) -> tuple[Arrivals, NDArray[np.int64]] | None:
    """Takes up to `limit` events that nothing is still expected to precede, and their turns.

    Every partition must clear an event, in one of two ways. Its buffer reaches past the event's
    turn, which is how a backlog flows. Or a fetch that was sent after the event arrived, and
    answered at least the window after it, found the partition caught up, which is how live events
    flow. A cleared event takes all earlier ones with it, however new they are.
    """
    if not any(map(len, buffers)):
        return None
    orders = [buffer.order() for buffer in buffers]
    turns = np.concatenate([order.turns for order in orders])
    arrivals = np.concatenate([buffer.arrived_at for buffer in buffers])

    # The partitions whose frontier an event lies beyond are a prefix of them, sorted by frontier.
    frontiers = np.array([order.frontier for order in orders])
    by_frontier = np.argsort(frontiers)
    checked = np.array([buffer.clears_before for buffer in buffers])[by_frontier]
    oldest_check = np.concatenate([[inf], np.minimum.accumulate(checked)])
    cleared = arrivals < oldest_check[np.searchsorted(frontiers[by_frontier], turns)]
    if not cleared.any():
        return None

    chosen = turns <= turns[cleared].max()
    if chosen.sum() > limit:
        chosen[np.argsort(turns, kind="stable")[limit:]] = False
    shares = np.split(chosen, np.cumsum([len(buffer) for buffer in buffers[:-1]], dtype=int))
    taken = Arrivals.concatenate(
        [buffer.take(share) for buffer, share in zip(buffers, shares, strict=True) if share.any()]
    )
    return taken, turns[chosen]
