"""A bundle's manifest. Reading one needs no torch, so every role can afford to."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sdgad_core.architecture import Architecture
from sdgad_core.errors import ModelError
from sdgad_core.layout import Layout

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    layout: Layout  # the features that the model uses, and its L
    architecture: Architecture
    mapping: dict[str, Any]
    threshold: float
    threshold_rule: str = "value"  # or best_f1, precision or alert_rate
    threshold_target: float | None = None  # the value, precision or alert rate asked for
    split: tuple[float, float, float]
    seed: int
    training: dict[str, Any] = field(default_factory=dict)  # the objective and the labels used
    tuned_on: str  # the part that chose the checkpoint and the threshold, and gave the metrics
    tuned_until: int | None = None  # the time of its newest event, in microseconds
    metrics: dict[str, float]  # without those that the part's labels cannot give
    weights_checksum: str
    # What other thresholds flag in that part, so that another can be chosen without the data.
    curve: dict[str, list[float]] = field(default_factory=dict, repr=False)
    # How that part's scores and features were spread: what drift is measured against.
    reference: dict[str, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def version(self) -> str:
        """Names this model: it changes with any field, and so with the weights."""
        return _content_checksum(asdict(self))[:12]

    @property
    def weights_file(self) -> str:
        """New weights get a new name, so that replacing the manifest alone switches bundles."""
        return f"weights-{self.weights_checksum[:12]}.safetensors"

    def to_json(self) -> bytes:
        content = asdict(self)
        document = content | {"checksum": _content_checksum(content)}
        return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"

    @classmethod
    def from_json(cls, text: bytes) -> "Manifest":
        """A `ModelError` says what is wrong as a clause, for the caller to say where."""
        try:
            content = json.loads(text)
            if (found := content["format_version"]) != FORMAT_VERSION:
                raise ModelError(
                    f"it has format {found}, and this version of sdgad reads {FORMAT_VERSION}"
                )
            if content.pop("checksum") != _content_checksum(content):
                raise ModelError(f"{MANIFEST_FILE} is damaged: it does not match its checksum")
            layout = content.pop("layout")
            return cls(
                layout=Layout(
                    tuple(layout["numeric"]), tuple(layout["categorical"]), layout["history"]
                ),
                architecture=Architecture(**content.pop("architecture")),
                split=tuple(content.pop("split")),
                **content,
            )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ModelError(f"{MANIFEST_FILE} is damaged: it is not a whole manifest") from error


def read_manifest(directory: Path) -> Manifest:
    """The manifest of a bundle, once the whole bundle is known to be intact."""
    return read_verified(directory)[0]


def read_verified(directory: Path) -> tuple[Manifest, bytes]:
    """A bundle's manifest and its serialised weights."""
    try:
        manifest = Manifest.from_json(_read(directory / MANIFEST_FILE))
        weights = _read(directory / manifest.weights_file)
        if checksum(weights) != manifest.weights_checksum:
            raise ModelError(f"{manifest.weights_file} is damaged: it does not match its checksum")
    except ModelError as problem:
        raise ModelError(f"Cannot use the model bundle in {directory}: {problem}.") from problem
    return manifest, weights


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _content_checksum(content: dict[str, Any]) -> str:
    # Keys stay unsorted, because the order of the mapping's features is part of the content.
    return checksum(json.dumps(content).encode())


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError as error:
        missing = f"{path.name} is missing" if path.parent.exists() else "no such directory"
        raise ModelError(missing) from error
    except NotADirectoryError as error:
        raise ModelError("it is not a directory") from error
    except OSError as error:
        raise ModelError(f"{path.name} is unreadable ({error.strerror})") from error
