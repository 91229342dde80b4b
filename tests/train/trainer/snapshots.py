"""Events an hour apart, whose two features are two models' scores."""

import numpy as np

from sdgad_core.events.layout import HOUR, Layout
from sdgad_io.archive.snapshot import Snapshot
from sdgad_io.archive.verdicts import Flags
from sdgad_io.datasets.source import ArraySource

LAYOUT = Layout(("candidate", "live"), (), history=2)
SIZE = 2000
LABELS = np.float32(np.arange(SIZE) % 50 == 0)


def hourly(labels, candidate=0, live=0, flagged=False, declined=np.nan):
    events = np.zeros(len(labels), LAYOUT.event)
    events["time"] = np.arange(len(labels)) * HOUR
    events["numeric"][:, 0], events["numeric"][:, 1] = candidate, live
    positions = np.flatnonzero(np.broadcast_to(flagged, len(labels)))
    flags = Flags(positions, np.full(len(positions), np.nan), np.full(len(positions), ""))
    declined = np.full(len(labels), declined, "f4")
    source = ArraySource(LAYOUT, events, labels, declined)
    return Snapshot(source, events["time"], np.float32(labels), declined, flags)
