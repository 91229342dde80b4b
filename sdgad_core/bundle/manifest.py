"""A bundle's manifest. Reading one needs no torch, so every role can afford to."""

import hashlib
import json
import stat
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from sdgad_core.bundle.manifest_checks import wrong_field
from sdgad_core.errors import ModelError
from sdgad_core.events.layout import REPEAT_WINDOW, Layout
from sdgad_core.model.architecture import Architecture

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
MAX_MANIFEST_BYTES = 4 << 20
MAX_BUNDLE_BYTES = 256 << 20  # the manifest and the weights together


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int = FORMAT_VERSION
    layout: Layout  # the features that the model uses, its L, and the expiry it was trained under
    architecture: Architecture
    mapping: dict[str, Any]
    threshold: float
    threshold_rule: str = "value"  # or best_f1, near_best_f1, precision or alert_rate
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
        return _content_checksum(self._content())[:12]

    @property
    def weights_file(self) -> str:
        """New weights get a new name, so that replacing the manifest alone switches bundles."""
        return f"weights-{self.weights_checksum[:12]}.safetensors"

    def to_json(self) -> bytes:
        content = self._content()
        document = content | {"checksum": _content_checksum(content)}
        return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"

    def _content(self) -> dict[str, Any]:
        """As its own format has it, so that a model keeps its name."""
        content = asdict(self)
        if self.format_version == 1:
            del content["layout"]["repeat_window"]
        return content

    @classmethod
    def from_json(cls, text: bytes) -> "Manifest":
        """A `ModelError` says what is wrong as a clause, for the caller to say where."""
        _check_size(MANIFEST_FILE, len(text), MAX_MANIFEST_BYTES)
        try:
            content = json.loads(text)
            if type(found := content["format_version"]) is not int:
                raise TypeError("The format's version is not a number.")
            if found not in range(1, FORMAT_VERSION + 1):
                raise ModelError(
                    f"it has format {found}, and this version of sdgad reads {FORMAT_VERSION}"
                )
            if content.pop("checksum") != _content_checksum(content):
                raise ModelError(f"{MANIFEST_FILE} is damaged: it does not match its checksum")
            # NaN and lone surrogates can be read, but neither written back nor printed.
            json.dumps(content, allow_nan=False, ensure_ascii=False).encode()
            if name := wrong_field(content):
                raise ModelError(f"{MANIFEST_FILE} is damaged: its {name} is not a model's")
            layout = content.pop("layout")
            return cls(
                layout=Layout(
                    tuple(layout["numeric"]),
                    tuple(layout["categorical"]),
                    layout["history"],
                    layout["expiry"],
                    layout.get("repeat_window", REPEAT_WINDOW),
                ),
                architecture=_architecture(content.pop("architecture")),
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
        text = read_manifest_text(directory)
        manifest = Manifest.from_json(text)
        weights = _read(directory / manifest.weights_file, MAX_BUNDLE_BYTES - len(text))
        if checksum(weights) != manifest.weights_checksum:
            raise ModelError(f"{manifest.weights_file} is damaged: it does not match its checksum")
    except ModelError as problem:
        raise ModelError(f"Cannot use the model bundle in {directory}: {problem}.") from problem
    return manifest, weights


def read_manifest_text(directory: Path) -> bytes:
    return _read(directory / MANIFEST_FILE, MAX_MANIFEST_BYTES)


def check_sizes(manifest: bytes, weights: bytes) -> None:
    """Refuses to store what could not be read again."""
    try:
        _check_size("Its manifest", len(manifest), MAX_MANIFEST_BYTES)
        _check_size("It", len(manifest) + len(weights), MAX_BUNDLE_BYTES)
    except ModelError as problem:
        raise ModelError(f"The bundle is too large. {problem}.") from None


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _content_checksum(content: dict[str, Any]) -> str:
    # Keys stay unsorted, because the order of the mapping's features is part of the content.
    return checksum(json.dumps(content).encode())


def _architecture(stored: dict[str, Any]) -> Architecture:
    try:
        return Architecture(**stored)
    except ModelError as problem:
        clause = str(problem).removeprefix("The model's ").removesuffix(".")
        raise ModelError(f"{MANIFEST_FILE} is damaged: in its architecture, {clause}") from None


def _check_size(name: str, size: int, most: int) -> None:
    if size > most:
        raise ModelError(f"{name} has {size:,} bytes; the limit is {most:,}")


def _read(path: Path, most: int) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device has no size, and may never end
            raise ModelError(f"{path.name} is not a plain file")
        _check_size(path.name, status.st_size, most)
        return path.read_bytes()
    except FileNotFoundError as error:
        missing = f"{path.name} is missing" if path.parent.exists() else "no such directory"
        raise ModelError(missing) from error
    except NotADirectoryError as error:
        raise ModelError("it is not a directory") from error
    except OSError as error:
        raise ModelError(f"{path.name} is unreadable ({error.strerror})") from error
