"""The sizes of a network."""

from dataclasses import dataclass

from sdgad_core.errors import ModelError

MAX_LOG_SCALE = 1.9  # of a coupling


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What it takes, beside the layout, to build the network that the weights fit."""

    encoder: str = "compact"
    width: int = 16  # of one endpoint's embedding
    hidden: int = 64
    layers: int = 1
    heads: int = 1
    frequencies: int = 16  # of the time encoding
    patch: int = 1  # places in one of DyGFormer's tokens
    walks: int = 16  # that CAWN draws from each endpoint
    couplings: int = 4
    members: int = 1  # of the ensemble; only the compact encoder has more
    dropout: float = 0.1
    residual: bool = True  # without it, the flow sees the embeddings that include the event

    def __post_init__(self) -> None:
        if self.hidden % self.heads:
            raise ModelError(
                f"--hidden is {self.hidden}, which is not a multiple of --heads, {self.heads}."
            )
