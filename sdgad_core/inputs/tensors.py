"""A batch as tensors on a device: raw, but with only the features that a model uses.

Events run along the last axis, the reverse of `Batch`. The other axes are short, and torch's
kernels are several times faster when the long one is innermost.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout

Part = Literal["events", "contexts", "entries"]


class Events(NamedTuple):
    """N events with their contexts, for F numeric and C categorical features."""

    id: Tensor  # [N]
    nodes: Tensor  # [2, N]
    time: Tensor  # [N]
    numeric: Tensor  # [F, N]
    categorical: Tensor  # [C, N]
    stop: Tensor  # [2, N]
    size: Tensor  # [2, N]
    first_seen: Tensor  # [2, N]
    counts: Tensor  # [horizon, direction, 2, N]
    mean: Tensor  # [F, 2, N]
    spread: Tensor  # [F, 2, N]


class Entries(NamedTuple):
    """Past interactions, in any shape `...`."""

    peer: Tensor  # [...]
    time: Tensor  # [...]
    outgoing: Tensor  # [...]
    numeric: Tensor  # [F, ...]
    categorical: Tensor  # [C, ...]


@dataclass(frozen=True)
class TensorBatch:
    events: Events
    entries: Entries  # [E], and never empty

    def __len__(self) -> int:
        return len(self.events.time)

    @property
    def device(self) -> torch.device:
        return self.events.time.device

    def __getitem__(self, rows: slice | Tensor) -> "TensorBatch":
        """Some of the events. They share this batch's entries, so taking them is cheap."""
        return TensorBatch(Events(*(column[..., rows] for column in self.events)), self.entries)

    def histories(self, length: int) -> tuple[Entries, Tensor]:
        """Each endpoint's last entries as [L, 2, N], newest last, and 1 for each that is real.

        A short history is padded in front with arbitrary entries, which must be masked.
        """
        stop, size = self.events.stop, self.events.size
        back = torch.arange(length, 0, -1, device=stop.device)[:, None, None]
        places = (stop - back).clamp_(min=0)
        flat, shape = places.flatten(), places.shape
        columns = (
            column.gather(-1, flat.expand(*column.shape[:-1], -1)).view(*column.shape[:-1], *shape)
            for column in self.entries
        )
        return Entries(*columns), (back <= size).float()


class Selection:
    """Picks a model's features, by name, out of batches that may hold more."""

    def __init__(self, wanted: Layout, stored: Layout) -> None:
        self.numeric, self.categorical = stored.places_of(wanted)

    def __call__(self, batch: Batch, device: torch.device) -> TensorBatch:
        if not len(batch.entries):
            batch = replace(batch, entries=np.zeros(1, batch.entries.dtype))
        # A record's fields are strided and unaligned; the copy is neither.
        return self.gather(
            lambda part, name: torch.from_numpy(getattr(batch, part)[name].T.copy()).to(device)
        )

    def gather(self, field: Callable[[Part, str], Tensor]) -> TensorBatch:
        """`field` gives one field of a batch's records, with its axes reversed."""

        def features(part: Part, name: str, places: NDArray[np.intp]) -> Tensor:
            stored = field(part, name)
            if places.tolist() == list(range(len(places))):
                return stored[: len(places)]
            # Indexing by an array would copy it to the device, in the middle of a graph.
            return torch.stack([stored[place] for place in places.tolist()])

        return TensorBatch(
            Events(
                id=field("events", "id"),
                nodes=torch.stack([field("events", "src"), field("events", "dst")]),
                time=field("events", "time"),
                numeric=features("events", "numeric", self.numeric),
                categorical=features("events", "categorical", self.categorical),
                stop=field("contexts", "stop"),
                size=field("contexts", "size"),
                first_seen=field("contexts", "first_seen"),
                counts=field("contexts", "counts"),
                mean=features("contexts", "mean", self.numeric),
                spread=features("contexts", "spread", self.numeric),
            ),
            Entries(
                peer=field("entries", "peer"),
                time=field("entries", "time"),
                outgoing=field("entries", "outgoing"),
                numeric=features("entries", "numeric", self.numeric),
                categorical=features("entries", "categorical", self.categorical),
            ),
        )
