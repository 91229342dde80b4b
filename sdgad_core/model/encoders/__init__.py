"""Neighborhood encoders and their sizes, by name."""

from dataclasses import replace
from typing import NamedTuple

from sdgad_core.errors import ModelError
from sdgad_core.model.architecture import Architecture
from sdgad_core.model.encoders.cawn import CAWN
from sdgad_core.model.encoders.compact import CompactEncoder
from sdgad_core.model.encoders.dygformer import DyGFormer
from sdgad_core.model.encoders.protocol import Encoder
from sdgad_core.model.encoders.tcl import TCL

ENCODERS: dict[str, type[Encoder]] = {
    "compact": CompactEncoder,
    "tcl": TCL,
    "dygformer": DyGFormer,
    "cawn": CAWN,
}


class Preset(NamedTuple):
    architecture: Architecture
    history: int  # L
    dropouts: tuple[float, ...] = (0.1,)  # for validation to choose among, strongest first


_SMALL = Architecture(width=16, hidden=16, layers=1, heads=1, couplings=4)
_PAPER = Architecture(width=172, hidden=172, layers=2, heads=2, frequencies=100, couplings=8)

# By --encoder and --size.
PRESETS: dict[tuple[str, str], Preset] = {
    ("compact", "small"): Preset(
        Architecture(width=8, hidden=32, couplings=2, members=4),
        history=32,
        dropouts=(0.5, 0.2, 0.02),
    ),
    ("tcl", "small"): Preset(replace(_SMALL, encoder="tcl"), history=8),
    ("tcl", "paper"): Preset(replace(_PAPER, encoder="tcl"), history=20),
    ("dygformer", "small"): Preset(
        replace(_SMALL, encoder="dygformer", hidden=32, patch=2), history=8
    ),
    ("dygformer", "paper"): Preset(replace(_PAPER, encoder="dygformer", hidden=200), history=32),
    ("cawn", "small"): Preset(replace(_SMALL, encoder="cawn"), history=8),
    ("cawn", "paper"): Preset(
        replace(_PAPER, encoder="cawn", hidden=312, layers=1, heads=8, walks=32), history=32
    ),
}


def encoder_named(name: str) -> type[Encoder]:
    if name not in ENCODERS:
        raise ModelError(f"Unknown encoder {name!r}; this version has: {', '.join(ENCODERS)}.")
    return ENCODERS[name]
