"""A slice of input to payload, heeding the headers that mark warming, erasure and probes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import join
from sdgad_core.events.layout import SECOND, Layout, Records
from sdgad_io.kafka.records import WARMING_HEADER, Partition
from sdgad_io.serializers.event_decoder import Decoder, Reject
from sdgad_io.site import control_records
from sdgad_io.values.columns import Fault
from sdgad_io.values.rows import MADE_UP, Objects, Operation
from sdgad_processors.runtime.stage import Slice
from sdgad_processors.wire.payload import Payload

_DECODED_AT_ONCE = 1024  # few enough for their objects to stay in the processor's cache

DETAILS = np.dtype(
    [
        ("input", "i8"),  # its partition's place among the inputs
        ("offset", "i8"),
        ("size", "i8"),
        ("time", "i8"),
        ("arrived_at", "f8"),
        # It waits for its own time, and says nothing of where its partition's events are.
        ("apart", "?"),
        ("restamped", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Arrivals:
    """Events and requests, with what the sequencer alone needs to know of them."""

    payload: Payload
    details: Records  # [N] of DETAILS
    values: Objects  # [N] of bytes: the records, since one may yet become a dead letter

    def __len__(self) -> int:
        return len(self.details)

    def __getitem__(self, rows: NDArray[np.intp]) -> "Arrivals":
        return Arrivals(self.payload[rows], self.details.take(rows), self.values.take(rows))

    @staticmethod
    def concatenate(parts: Sequence["Arrivals"]) -> "Arrivals":
        if len(parts) == 1:
            return parts[0]
        payload, details, values = zip(*(vars(part).values() for part in parts), strict=True)
        return Arrivals(Payload.concatenate(payload), join(details), np.concatenate(values))

    @property
    def kinds(self) -> NDArray[np.uint8]:
        return self.payload.kinds % MADE_UP


class SliceDecoder:
    def __init__(
        self, decoder: Decoder, layout: Layout, inputs: Sequence[Partition], own_topic: str
    ) -> None:
        self._decoder = decoder
        self._layout = layout
        self._inputs = inputs
        self._places = {partition: place for place, partition in enumerate(inputs)}
        self._own_topic = own_topic

    def read(self, fetched: Slice) -> tuple[Arrivals | None, list[Reject]]:
        """In the order of their offsets."""
        parts, rejects = [], []
        for start in range(0, len(fetched.offsets), _DECODED_AT_ONCE):
            events, refused = self._events(fetched, slice(start, start + _DECODED_AT_ONCE))
            parts.append(events)
            rejects += refused
        arrivals = Arrivals.concatenate(parts) if parts else None
        if (
            arrivals is not None
            and fetched.marks
            and control_records.are_heeded(fetched.partition.topic)
        ):
            return self._marked(fetched, arrivals, rejects)
        return arrivals, rejects

    def refuse(self, arrivals: Arrivals, faults: Sequence[Fault]) -> list[Reject]:
        places = arrivals.details[["input", "offset"]].tolist()
        return [
            Reject(self._inputs[place], offset, value, fault)
            for (place, offset), value, fault in zip(places, arrivals.values, faults, strict=True)
        ]

    def _events(self, fetched: Slice, some: slice) -> tuple[Arrivals, list[Reject]]:
        offsets, values = fetched.offsets[some], fetched.values[some]
        found = self._decoder.decode(fetched.partition, offsets, values, fetched.wall_clock)
        payload = Payload.of(found.rows, fetched.sent(found.offsets))
        payload.kinds[found.made_up] += MADE_UP
        details = self._details(fetched, payload, found.offsets)
        details["size"], details["restamped"] = found.sizes, found.restamped
        # An event from a clock that is a little fast counts as arriving when its time has come.
        lead = (details["time"] - fetched.wall_clock).clip(min=0)
        details["arrived_at"] += lead / SECOND
        details["apart"] = found.restamped | (lead > 0)
        kept = np.fromiter(values, object, len(values))
        if found.rejects:
            kept = kept[np.searchsorted(offsets, found.offsets)]
        return Arrivals(payload, details, kept), found.rejects

    def _marked(
        self, fetched: Slice, events: Arrivals, rejects: list[Reject]
    ) -> tuple[Arrivals, list[Reject]]:
        warm = {offset for offset, mark in fetched.marks.items() if mark == WARMING_HEADER[1]}
        warming = [offset in warm for offset in events.details["offset"].tolist()]
        events.payload.kinds[warming] += np.uint8(Operation.WARM)
        rejects = [reject._replace(warming=reject.offset in warm) for reject in rejects]
        requests = {
            reject.offset: request
            for reject in rejects
            if not reject.value
            and (request := control_records.requested(fetched.marks.get(reject.offset, b"")))
            is not None
        }
        if not requests:
            return events, rejects
        offsets = np.array(list(requests))
        hashing, sent = self._decoder.hashing, fetched.sent(offsets)
        payload = Payload.of_requests(self._layout, hashing, list(requests.values()), sent)
        # Ours follow every partition's backlog. A former site's take their place in its history.
        payload.events["time"] = fetched.wall_clock
        if fetched.partition.topic != self._own_topic:
            payload.events["time"] = np.minimum(1000 * payload.sent, fetched.wall_clock)
        asked = Arrivals(payload, self._details(fetched, payload, offsets), payload.texts)
        asked.details["apart"] = True
        both = Arrivals.concatenate([events, asked])
        others = [reject for reject in rejects if reject.offset not in requests]
        return both[np.argsort(both.details["offset"])], others

    def _details(self, fetched: Slice, payload: Payload, offsets: NDArray[np.int64]) -> Records:
        details = np.zeros(len(payload), DETAILS)
        details["input"], details["offset"] = self._places[fetched.partition], offsets
        details["time"], details["arrived_at"] = payload.events["time"], fetched.arrived_at
        return details
