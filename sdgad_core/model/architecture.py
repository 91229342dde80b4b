"""The sizes of a network."""

from dataclasses import dataclass

from sdgad_core.errors import ModelError

MAX_LOG_SCALE = 1.9  # of a coupling

# The most that a manifest may claim: as much as the training settings allow, where one sets it.
MAX_SIZES = {"width": 1024, "hidden": 4096, "layers": 16, "heads": 64, "couplings": 64}
MAX_SIZES |= {"frequencies": 1024, "patch": 256, "walks": 256, "members": 64}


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
        for name, most in MAX_SIZES.items():
            if type(size := getattr(self, name)) is not int or not 1 <= size <= most:
                raise ModelError(f"The model's {name} must be a whole number from 1 to {most}.")
        if not (isinstance(self.encoder, str) and isinstance(self.residual, bool)):
            raise ModelError("The model's encoder must be a name, and its residual true or false.")
        if not (isinstance(self.dropout, int | float) and 0 <= self.dropout < 1):
            raise ModelError("The model's dropout must be a share below 1.")
        if self.hidden % self.heads:
            raise ModelError(
                f"--hidden is {self.hidden}, which is not a multiple of --heads, {self.heads}."
            )
