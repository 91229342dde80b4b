"""A bundle's manifest. Reading one needs no torch, so every role can afford to."""

import hashlib
import json
import stat
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import msgspec

from sdgad_core.errors import ModelError
from sdgad_core.events.layout import ENDPOINTS, Layout
from sdgad_core.inputs.fitted import InputColumns
from sdgad_core.model.architecture import Architecture

FORMAT_VERSION = 2
MANIFEST_FILE = "manifest.json"
MAX_MANIFEST_BYTES = 4 << 20
MAX_BUNDLE_BYTES = 256 << 20  # the manifest and the weights together
MAX_HISTORY, MAX_NUMERIC, MAX_CATEGORICAL, MAX_ENTITIES = 256, 256, 64, 8

_MAX_DEPTH = 4  # of the fields that may hold any JSON
_CURVE = ["thresholds", "alerts", "judged", "caught"]
_FIGURES = {"events", "labelled", "positives", "alert_rate"}

Whole = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Number = Whole | float  # a whole number stays one, since the manifest's text names the model


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The annotations say what a stored one may hold. A checksum shows only that it is whole."""

    format_version: int = FORMAT_VERSION
    layout: Layout  # the features that the model uses, its L, and the expiry it was trained under
    architecture: Architecture
    mapping: dict[str, Any]
    threshold: Number
    threshold_rule: Literal["value", "best_f1", "near_best_f1", "precision", "alert_rate"] = "value"
    threshold_target: Number | None = None  # the value, precision or alert rate asked for
    split: tuple[Number, Number, Number]
    seed: Whole
    training: dict[str, Any] = field(default_factory=dict)  # the objective and the labels used
    tuned_on: str  # the part that chose the checkpoint and the threshold, and gave the metrics
    tuned_until: Whole | None = None  # the time of its newest event, in microseconds
    metrics: dict[str, Number]  # without those that the part's labels cannot give
    # It becomes part of a file's name.
    weights_checksum: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
    # What other thresholds flag in that part, so that another can be chosen without the data.
    curve: dict[str, list[Number]] = field(default_factory=dict, repr=False)
    # How that part's scores and features were spread: what drift is measured against.
    reference: dict[str, list[Number]] = field(default_factory=dict, repr=False)
    columns: InputColumns | None = field(default=None, repr=False)  # format 1 lists none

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
        del content["layout"]["windows"]
        if self.format_version == 1:
            del content["layout"]["repeat_window"], content["layout"]["entities"]
        if not self.columns:
            del content["columns"]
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
            manifest = cls(**{name: _field(name, value) for name, value in content.items()})
            if name := manifest._unusable_field():
                raise _damaged(name)
            return manifest
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ModelError(f"{MANIFEST_FILE} is damaged: it is not a whole manifest") from error

    def _unusable_field(self) -> str | None:
        """What types cannot say: limits, and the sizes that fields must share."""
        layout = self.layout
        usable = {
            "layout": 1 <= layout.history <= MAX_HISTORY
            and len(set(layout.numeric)) == len(layout.numeric) <= MAX_NUMERIC
            and len(set(layout.categorical)) == len(layout.categorical) <= MAX_CATEGORICAL
            and len(set(layout.roles)) == len(layout.roles) <= ENDPOINTS + MAX_ENTITIES
            and max(abs(layout.expiry or 0), abs(layout.repeat_window)) < 2**63,
            "columns": not self.columns or _are_columns(self.columns, self.architecture),
            "mapping": _depth(self.mapping) <= _MAX_DEPTH,
            "training": _depth(self.training) <= _MAX_DEPTH,
            # A model that was tuned has the figures that summaries and drift start from.
            "metrics": not (self.curve or self.reference) or self.metrics.keys() >= _FIGURES,
            "curve": not self.curve or _is_curve(self.curve),
            "reference": not self.reference or _is_reference(self.reference, layout),
        }
        return next((name for name, fits in usable.items() if not fits), None)


_TYPES = get_type_hints(Manifest, include_extras=True)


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


def _field(name: str, stored: Any) -> Any:
    try:
        if name == "architecture":  # which checks itself, as the settings can get it wrong too
            return Architecture(**stored)
        # The default of the one would rename the model, and no checksum covers the other.
        if name == "layout" and ("expiry" not in stored or "windows" in stored):
            raise _damaged(name)
        return msgspec.convert(stored, _TYPES[name])
    except msgspec.ValidationError:
        raise _damaged(name) from None
    except ModelError as problem:
        clause = str(problem).removeprefix("The model's ").removesuffix(".")
        raise ModelError(f"{MANIFEST_FILE} is damaged: in its architecture, {clause}") from None


def _damaged(name: str) -> ModelError:
    return ModelError(f"{MANIFEST_FILE} is damaged: its {name} is not a model's")


def _depth(value: Any) -> int:
    members = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, members), default=0) if isinstance(members, list) else 0


def _are_columns(columns: InputColumns, architecture: Architecture) -> bool:
    """Each name costs memory for every event, so none may be listed in vain."""
    distinct = all(len(set(names)) == len(names) for names in vars(columns).values())
    return distinct and not (columns.entries and architecture.encoder == "compact")


def _is_curve(curve: dict[str, list[float]]) -> bool:
    if list(curve) != _CURVE or len({len(column) for column in curve.values()}) > 1:
        return False
    alerts, counts = curve["alerts"], (count for name in _CURVE[1:] for count in curve[name])
    return bool(alerts and alerts[-1] > 0 and min(counts) >= 0)


def _is_reference(reference: dict[str, list[float]], layout: Layout) -> bool:
    edges, numbers = len(reference.get("edges", ())), len(layout.numeric)
    features = numbers + len(layout.categorical)
    sizes = {"edges": edges, "scores": edges + 1, "lowest": numbers, "highest": numbers}
    sizes |= dict.fromkeys(["missing", "unseen", *reference.keys() & {"lacking"}], features)
    sizes |= dict.fromkeys(reference.keys() & {"absent"}, len(layout.roles) - 1)
    return {name: len(column) for name, column in reference.items()} == sizes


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
