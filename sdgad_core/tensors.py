"""A batch as tensors on a device: raw, but with only the features that a model uses.

Events run along the last axis, the reverse of `Batch`. The other axes are short, and torch's
kernels are several times faster when the long one is innermost.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdgad_core.batch import Batch
from sdgad_core.layout import Layout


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
        stored.check_holds(wanted)
        self.numeric = _places(wanted.numeric, stored.numeric)
        self.categorical = _places(wanted.categorical, stored.categorical)

    def __call__(self, batch: Batch, device: torch.device) -> TensorBatch:
        def upload(column: NDArray[Any]) -> Tensor:
            # A record's fields are strided and unaligned; the copy is neither.
            return torch.from_numpy(column.T.copy()).to(device)

        events, contexts = batch.events, batch.contexts
        entries = batch.entries if len(batch.entries) else np.zeros(1, batch.entries.dtype)
        return TensorBatch(
            Events(
                id=upload(events["id"]),
                nodes=upload(np.column_stack([events["src"], events["dst"]])),
                time=upload(events["time"]),
                numeric=upload(events["numeric"][..., self.numeric]),
                categorical=upload(events["categorical"][..., self.categorical]),
                stop=upload(contexts["stop"]),
                size=upload(contexts["size"]),
                first_seen=upload(contexts["first_seen"]),
                counts=upload(contexts["counts"]),
                mean=upload(contexts["mean"][..., self.numeric]),
                spread=upload(contexts["spread"][..., self.numeric]),
            ),
            Entries(
                peer=upload(entries["peer"]),
                time=upload(entries["time"]),
                outgoing=upload(entries["outgoing"]),
                numeric=upload(entries["numeric"][..., self.numeric]),
                categorical=upload(entries["categorical"][..., self.categorical]),
            ),
        )


def _places(wanted: tuple[str, ...], stored: tuple[str, ...]) -> NDArray[np.intp]:
    return np.array([stored.index(name) for name in wanted], np.intp)
