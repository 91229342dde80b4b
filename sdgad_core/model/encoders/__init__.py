"""Neighborhood encoders, by name."""

from sdgad_core.errors import ModelError
from sdgad_core.model.encoders.cawn import CAWN
from sdgad_core.model.encoders.compact import CompactEncoder
from sdgad_core.model.encoders.dygformer import DyGFormer
from sdgad_core.model.encoders.protocol import Embeddings, Encoder
from sdgad_core.model.encoders.tcl import TCL

__all__ = ["ENCODERS", "Embeddings", "Encoder", "encoder_named"]

ENCODERS: dict[str, type[Encoder]] = {
    "compact": CompactEncoder,
    "tcl": TCL,
    "dygformer": DyGFormer,
    "cawn": CAWN,
}


def encoder_named(name: str) -> type[Encoder]:
    if name not in ENCODERS:
        raise ModelError(f"Unknown encoder {name!r}; this version has: {', '.join(ENCODERS)}.")
    return ENCODERS[name]
