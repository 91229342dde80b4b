"""A trained model as data: a JSON manifest and safetensors weights. Loading one runs no code.

Only building the network needs torch, so roles and commands that just move bundles do without it.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from sdgad_core.bundle.manifest import (
    MANIFEST_FILE,
    Manifest,
    check_sizes,
    read_manifest_text,
    read_verified,
)
from sdgad_core.bundle.weight_checks import check_values
from sdgad_core.durable import write_durably
from sdgad_core.errors import ModelError
from sdgad_core.inputs.fitted import Fitted, Weights

if TYPE_CHECKING:
    from sdgad_core.model.sdgad import SDGAD


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: bytes = field(repr=False)  # parameters, scaling, vocabulary and score constants

    @classmethod
    def load(cls, directory: Path) -> "Bundle":
        return cls(*read_verified(directory))

    def save(self, directory: Path) -> None:
        """At every step, the directory holds its former bundle or this one, whole."""
        manifest, text = directory / MANIFEST_FILE, self.manifest.to_json()
        check_sizes(text, self.weights)
        if _is_foreign(directory):
            raise ModelError(f"Cannot save the model there: {manifest} is not a model's manifest.")
        former = self.manifest
        with suppress(ModelError):
            former = Manifest.from_json(read_manifest_text(directory))
        try:
            directory.mkdir(parents=True, exist_ok=True)
            write_durably(directory / self.manifest.weights_file, self.weights)
            write_durably(manifest, text)
            if former.weights_file != self.manifest.weights_file:
                (directory / former.weights_file).unlink(missing_ok=True)
        except OSError as error:
            raise ModelError(f"Cannot save the model in {directory}: {error.strerror}.") from error

    @contextmanager
    def arrays(self) -> Iterator[Weights]:
        """The weights by name. Within the block, one that is missing or misshapen is refused."""
        try:
            weights = safetensors.numpy.load(self.weights)
            check_values(weights)
            yield {**weights, **self._respelt_vocabulary}
        except (LookupError, ValueError, safetensors.SafetensorError) as error:
            raise self._misfit() from error

    def build(self) -> "SDGAD":
        """A network of the caller's own, on the CPU, ready to score."""
        import torch

        from sdgad_core.model.sdgad import SDGAD

        with self.arrays() as weights:
            if sum(array.size for array in weights.values()) < _parameters(self.manifest):
                raise ValueError("The architecture claims more weights than there are.")
        model = SDGAD(self.manifest.layout, self.manifest.architecture)
        try:
            model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise self._misfit() from error
        return model.eval().requires_grad_(False)

    @cached_property
    def _respelt_vocabulary(self) -> Weights:
        """Format 1's arrays as they are now. Its stored bytes stay, since they name the model."""
        if self.manifest.format_version > 1 or not self.manifest.layout.categorical:
            return {}
        from sdgad_core.migrations.categories import vocabulary_from_format_1  # which loads numba

        fitted = Fitted.of(safetensors.numpy.load(self.weights), self.manifest.layout)
        hashes, ranks = vocabulary_from_format_1(fitted.hashes, fitted.ranks)
        return {"preparation.categorical.hashes": hashes, "preparation.categorical.ranks": ranks}

    def _misfit(self) -> ModelError:
        return ModelError(
            f"The weights of model {self.manifest.version} do not fit this version of sdgad. "
            "Train it again."
        )


def serialise(model: "SDGAD") -> bytes:
    import safetensors.torch

    state = model.state_dict()
    return safetensors.torch.save({name: value.cpu().contiguous() for name, value in state.items()})


def _parameters(manifest: Manifest) -> int:
    """Of its encoder and flow, counted without making them: a manifest can claim gigabytes."""
    import torch

    from sdgad_core.inputs import Preparation
    from sdgad_core.model.encoders import encoder_named
    from sdgad_core.model.flow import Flow

    sizes, widths = manifest.architecture, Preparation(manifest.layout, detailed=False).widths
    with torch.device("meta"):
        encoder = encoder_named(sizes.encoder)(widths, sizes)
        flow = Flow(sizes.members, 2 * sizes.width, sizes.couplings)
    assert isinstance(encoder, torch.nn.Module)
    return sum(each.numel() for part in (encoder, flow) for each in part.parameters())


def _is_foreign(directory: Path) -> bool:
    """Other programs use this file name too. A damaged manifest of ours may be replaced."""
    try:
        return "format_version" not in json.loads(read_manifest_text(directory))
    except ModelError:  # missing, unreadable, or larger than any of ours
        return os.path.isfile(directory / MANIFEST_FILE)  # noqa: PTH113 (it never raises)
    except (ValueError, TypeError, RecursionError):
        return False
