"""What SDGAD asks of an encoder."""

from typing import NamedTuple, Protocol

from torch import Tensor

from sdgad_core.inputs.preparation import Inputs, Widths
from sdgad_core.model.architecture import Architecture


class Embeddings(NamedTuple):
    """The two terms of Eq. 4, each [members, 2, N, width]."""

    with_event: Tensor
    without_event: Tensor


class Encoder(Protocol):
    """A module that embeds each endpoint twice, with the same weights.

    One call returns both embeddings, so that they can share the work on the history. An event's
    embeddings depend on its own inputs alone, never on its batch mates.
    """

    reads_entries: bool  # or only their summaries, which costs far less

    def __init__(self, widths: Widths, architecture: Architecture) -> None: ...

    def __call__(self, inputs: Inputs[Tensor], /) -> Embeddings: ...
