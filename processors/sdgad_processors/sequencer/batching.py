"""Cuts released events into batches, sized for the contexts that they will become."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.layout import Layout
from sdgad_core.events.updates import split
from sdgad_io.values.columns import MAX_PASSTHROUGH_BYTES
from sdgad_io.values.parsing import MAX_TEXT
from sdgad_processors.wire import frames
from sdgad_processors.wire.frames import NODE, SLOT, UpdatesFrame
from sdgad_processors.wire.payload import Payload
from sdgad_schemas.errors import UserError

_FRAME_HEADER = 96
_PAYLOAD_SHARE = 0.15  # of a frame: a first guess, halved away where the text is long


class Batcher:
    def __init__(self, layout: Layout, partitions: int, max_events: int, max_bytes: int) -> None:
        self._layout = layout
        self._partitions = partitions
        self._max_events = max_events
        self._room = max_bytes - _FRAME_HEADER
        self._roles = roles = len(layout.roles)
        # The most that an update can cost in a contexts frame: it shares no entry with another,
        # and is a repeat that brings its former features.
        self._update_bytes = (layout.history + 1) * layout.entry.itemsize + layout.context.itemsize
        self._update_bytes += SLOT.itemsize + 1

        text = (4 * MAX_TEXT + 3) * (1 + roles + len(layout.categorical)) + MAX_PASSTHROUGH_BYTES
        needed = roles * self._update_bytes + layout.event.itemsize + text + 2 * _FRAME_HEADER
        if needed > max_bytes:
            raise UserError(
                f"With these features and --history {layout.history}, one event can take "
                f"{needed} bytes, and --max-frame-bytes is {max_bytes}."
            )

    def cut(self, payload: Payload, first: int) -> Iterator[tuple[int, list[bytes]]]:
        """For each batch from number `first`: its size, and its frame for each state partition."""
        nodes, entries, operations = split(self._layout, payload.events, payload.operations)
        partitions = (nodes.view(np.uint64) % self._partitions).astype(np.intp)
        start = 0
        for batch in count(first):
            if start == len(payload):
                return
            size, packed = self._fit(payload, partitions[self._roles * start :], start)
            updates = slice(self._roles * start, self._roles * (start + size))
            parts = []
            for partition in range(self._partitions):
                slots = np.flatnonzero(partitions[updates] == partition)
                frame = UpdatesFrame(
                    batch,
                    operations=operations[updates].take(slots).tobytes(),
                    slots=slots.astype(SLOT).tobytes(),
                    nodes=nodes[updates].take(slots).astype(NODE).tobytes(),
                    entries=entries[updates].take(slots).tobytes(),
                    payload=packed if partition == batch % self._partitions else b"",
                    expiry=self._layout.expiry,
                    repeat_window=self._layout.repeat_window,
                    widths=self._layout.widths,
                )
                parts.append(frames.encode(frame))
            yield size, parts
            start += size

    def _fit(self, payload: Payload, partitions: NDArray[np.intp], start: int) -> tuple[int, bytes]:
        """How many events from `start` fit, and their payload."""
        size = min(self._max_events, len(payload) - start)
        guess = self._room * (1 - _PAYLOAD_SHARE) / self._contexts_bytes(partitions, size)
        size = max(1, min(size, int(size * guess)))
        while True:
            packed = payload.to_bytes(slice(start, start + size))
            if self._contexts_bytes(partitions, size) + len(packed) <= self._room:
                return size, packed
            size //= 2

    def _contexts_bytes(self, partitions: NDArray[np.intp], size: int) -> int:
        return int(np.bincount(partitions[: self._roles * size]).max()) * self._update_bytes
