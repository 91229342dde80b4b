"""A trained model as data: a JSON manifest and safetensors weights. Loading one runs no code.

Only building the network needs torch, so roles and commands that just move bundles do without it.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from sdgad_core.durable import write_durably
from sdgad_core.errors import ModelError
from sdgad_core.fitted import Weights
from sdgad_core.manifest import MANIFEST_FILE, Manifest, read_verified

if TYPE_CHECKING:
    from sdgad_core.model import SDGAD


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: bytes = field(repr=False)  # parameters, scaling, vocabulary and score constants

    @classmethod
    def load(cls, directory: Path) -> "Bundle":
        return cls(*read_verified(directory))

    def save(self, directory: Path) -> None:
        """At every step, the directory holds its former bundle or this one, whole."""
        manifest = directory / MANIFEST_FILE
        if _is_foreign(manifest):
            raise ModelError(f"Cannot save the model there: {manifest} is not a model's manifest.")
        former = self.manifest
        with suppress(OSError, ModelError):
            former = Manifest.from_json(manifest.read_bytes())
        try:
            directory.mkdir(parents=True, exist_ok=True)
            write_durably(directory / self.manifest.weights_file, self.weights)
            write_durably(manifest, self.manifest.to_json())
            if former.weights_file != self.manifest.weights_file:
                (directory / former.weights_file).unlink(missing_ok=True)
        except OSError as error:
            raise ModelError(f"Cannot save the model in {directory}: {error.strerror}.") from error

    @contextmanager
    def arrays(self) -> Iterator[Weights]:
        """The weights by name. Within the block, one that is missing or misshapen is refused."""
        try:
            yield safetensors.numpy.load(self.weights)
        except (LookupError, ValueError, safetensors.SafetensorError) as error:
            raise self._misfit() from error

    def build(self) -> "SDGAD":
        """A network of the caller's own, on the CPU, ready to score."""
        import safetensors.torch

        from sdgad_core.model import SDGAD

        model = SDGAD(self.manifest.layout, self.manifest.architecture)
        try:
            model.load_state_dict(safetensors.torch.load(self.weights))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise self._misfit() from error
        return model.eval().requires_grad_(False)

    def _misfit(self) -> ModelError:
        return ModelError(
            f"The weights of model {self.manifest.version} do not fit this version of sdgad. "
            "Train it again."
        )


def serialise(model: "SDGAD") -> bytes:
    import safetensors.torch

    state = model.state_dict()
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()})


def _is_foreign(manifest: Path) -> bool:
    """Other programs use this file name too. A damaged manifest of ours may be replaced."""
    try:
        return "format_version" not in json.loads(manifest.read_bytes())
    except (OSError, ValueError, TypeError):
        return False
