"""Which entries a batch's contexts see."""

import numpy as np

from sdgad_core.arrays import Ints
from sdgad_core.compiling import compiled


@compiled
def seen_entries(stop: Ints, start: Ints, order: Ints) -> Ints:
    """`order` sorts `stop`, which is re-pointed in place at just the entries that are seen."""
    # Between one stop and the next, what is seen begins where the earliest later window does.
    for place in range(len(order) - 2, -1, -1):
        start[order[place]] = min(start[order[place]], start[order[place + 1]])
    seen = np.empty(min((stop - start).sum(), stop.max()) if len(stop) else 0, np.int64)
    count = reached = 0
    for context in order:
        for entry in range(max(start[context], reached), stop[context]):
            seen[count] = entry
            count += 1
        reached, stop[context] = stop[context], count
    return seen[:count]
