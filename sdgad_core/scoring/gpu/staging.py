"""A batch as one run of bytes, of a fixed shape, which the device itself takes apart."""

import math

import numpy as np
import torch
from torch import Tensor

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.tensors import Part, Selection, TensorBatch

_TYPES = {
    np.dtype("<i8"): torch.int64,
    np.dtype("<i4"): torch.int32,
    np.dtype("<f8"): torch.float64,
    np.dtype("<f4"): torch.float32,
    np.dtype("?"): torch.bool,
}


class Staging:
    """Room for `size` events, their contexts, and then as many entries as they could need.

    A smaller batch leaves the rows of earlier ones behind it. They are scored, and ignored.
    """

    def __init__(self, layout: Layout, select: Selection, size: int, device: torch.device) -> None:
        self._select = select
        self._parts: dict[Part, tuple[np.dtype[np.void], tuple[int, ...], int]] = {}
        shapes: dict[Part, tuple[np.dtype[np.void], tuple[int, ...]]] = {
            "events": (layout.event, (size,)),
            "contexts": (layout.context, (size, 2)),
            "entries": (layout.entry, (2 * size * layout.history,)),
        }
        end = 0
        for part, (record, shape) in shapes.items():
            self._parts[part] = record, shape, end
            end += math.prod(shape) * record.itemsize
        self._host = torch.zeros(end, dtype=torch.uint8, pin_memory=device.type == "cuda")
        self._device = torch.zeros(end, dtype=torch.uint8, device=device)

    def upload(self, batch: Batch) -> None:
        """Starts the copy, which stops where the entries do."""
        host = self._host.numpy()
        for part, (record, _, start) in self._parts.items():
            raw = getattr(batch, part).view(f"V{record.itemsize}").ravel().view(np.uint8)
            host[start : (end := start + len(raw))] = raw
        self._device[:end].copy_(self._host[:end], non_blocking=True)

    def tensors(self) -> TensorBatch:
        return self._select.gather(self._field)

    def _field(self, part: Part, name: str) -> Tensor:
        record, shape, start = self._parts[part]
        assert record.fields
        kind, offset = record.fields[name][:2]
        rows = self._device[start:][: math.prod(shape) * record.itemsize].view(-1, record.itemsize)
        values = rows.new_empty((*shape, *kind.shape), dtype=_TYPES[kind.base])
        # Records are packed, so a field is moved as bytes, into memory that is aligned.
        if values.numel():
            as_bytes = values.view(-1).view(torch.uint8).view(len(rows), kind.itemsize)
            as_bytes.copy_(rows[:, offset : offset + kind.itemsize])
        return values.permute(*reversed(range(values.ndim))).contiguous()
