"""Takes the repeats out of an archive, since a window may hold one without its first copy."""

import numpy as np

from sdgad_core.events.repeats import NONE, find_copies
from sdgad_io.archive.shared_ids import sharers
from sdgad_io.archive.store import Archive


def drop_repeats(archive: Archive, id_lifetime: int) -> None:
    """The archive must reach `id_lifetime` further back than the windows that are still open."""
    found = sharers(archive)
    found = found[np.argsort(found["time"], kind="stable")]
    ids, pairs, times, made_up = (found[name].copy() for name in ("id", "pair", "time", "made_up"))
    first, _ = find_copies(ids, pairs, times, id_lifetime, made_up)
    repeats, start = np.sort(found["row"][first != NONE]), 0
    for segment in archive.segments("interactions"):
        ends = start, (start := start + segment.rows)
        if len(rows := repeats[slice(*repeats.searchsorted(ends))] - ends[0]):
            kept = np.delete(np.arange(segment.rows), rows)
            archive.rewrite(segment, archive.read(segment).take(kept))
