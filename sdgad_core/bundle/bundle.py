"""A trained model as data: a JSON manifest and safetensors weights. Loading one runs no code.

Only using the model needs numba or torch, so whatever just moves bundles does without them.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from sdgad_core.bundle.manifest import (
    MANIFEST_FILE,
    Manifest,
    check_sizes,
    read_manifest_text,
    read_verified,
)
from sdgad_core.durable import write_durably
from sdgad_core.errors import ModelError
from sdgad_core.events.layout import Layout
from sdgad_core.inputs.fitted import Fitted, Weights
from sdgad_core.migrations.input_columns import unlisted_columns

if TYPE_CHECKING:
    from sdgad_core.inputs.preparation import Preparation
    from sdgad_core.model.sdgad import SDGAD

# By how a weight's name ends.
_WHOLE = (".hashes", ".ranks", ".label_delay")
_DOUBLE = (".center", ".tails", ".scale", ".boundary", ".turns")
_DIVISORS = (".scale", ".deviation")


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
            _check_values(weights)
            yield {**weights, **self._respelt_vocabulary}
        except (LookupError, ValueError, safetensors.SafetensorError) as error:
            raise self._misfit() from error

    def preparation(self, stored: Layout) -> "Preparation":
        """The model's inputs, for batches of this layout."""
        from sdgad_core.inputs.preparation import Preparation

        layout, encoder = self.manifest.layout, self.manifest.architecture.encoder
        columns = self.manifest.columns or unlisted_columns(layout, encoder)
        with self.arrays() as weights:
            return Preparation.of(weights, layout, columns, stored)

    def build(self, stored: Layout | None = None) -> "SDGAD":
        """A network of the caller's own, on the CPU, ready to score."""
        import torch

        from sdgad_core.model.sdgad import SDGAD

        parts = self.preparation(stored or self.manifest.layout), self.manifest.architecture
        with torch.device("meta"):  # which holds no values: a manifest can claim gigabytes
            shapes = {name: value.shape for name, value in SDGAD(*parts).state_dict().items()}
        with self.arrays() as weights:
            state = {name: torch.tensor(array) for name, array in of_network(weights).items()}
        if {name: value.shape for name, value in state.items()} != shapes:
            raise self._misfit()
        model = SDGAD(*parts)
        model.load_state_dict(state)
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
    state = {name: value.cpu().contiguous().numpy() for name, value in model.state_dict().items()}
    return safetensors.numpy.save({**model.preparation.weights(), **state})


def of_network(weights: Weights) -> Weights:
    """Without the inputs' constants."""
    return {name: array for name, array in weights.items() if not name.startswith("preparation.")}


def _check_values(weights: Weights) -> None:
    for name, array in weights.items():
        kind = "int64" if name.endswith(_WHOLE) else "float32"
        if array.dtype != ("float64" if name.endswith(_DOUBLE) else kind):
            raise ValueError(f"{name} is of type {array.dtype}")
        # A column's range is open until it is fitted.
        usable = ~np.isnan(array) if name.endswith(".ends") else np.isfinite(array)
        if not usable.all() or (name.endswith(_DIVISORS) and not (array > 0).all()):
            raise ValueError(f"{name} holds a value that training cannot give")


def _is_foreign(directory: Path) -> bool:
    """Other programs use this file name too. A damaged manifest of ours may be replaced."""
    try:
        return "format_version" not in json.loads(read_manifest_text(directory))
    except ModelError:  # missing, unreadable, or larger than any of ours
        return os.path.isfile(directory / MANIFEST_FILE)  # noqa: PTH113 (it never raises)
    except (ValueError, TypeError, RecursionError):
        return False
