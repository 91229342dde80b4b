"""Whether stored arrays are what a model's code assumes. Each check raises `ValueError`."""

import numpy as np

from sdgad_core.inputs.fitted import Weights
from sdgad_core.model.architecture import Architecture

_WHOLE = (".hashes", ".ranks")
_DOUBLE = (".center", ".scale", ".boundary", ".turns")
_DIVISORS = (".scale", ".deviation")


def check_values(weights: Weights) -> None:
    for name, array in weights.items():
        kind = "int64" if name.endswith(_WHOLE) else "float32"
        if array.dtype != ("float64" if name.endswith(_DOUBLE) else kind):
            raise ValueError(f"{name} is of type {array.dtype}")
        # A column's range is open until it is fitted.
        usable = ~np.isnan(array) if name.endswith(".ends") else np.isfinite(array)
        if not usable.all() or (name.endswith(_DIVISORS) and not (array > 0).all()):
            raise ValueError(f"{name} holds a value that training cannot give")


def check_compact(weights: Weights, architecture: Architecture) -> None:
    """Torch checks the shapes of what it loads, but the compiled model does without torch."""
    members, half, hidden = architecture.members, architecture.width, architecture.hidden
    shapes: dict[str, tuple[int, ...]] = {"calibration.boundary": (), "calibration.scale": ()}
    inputs = {}
    for kind in ("event", "context"):
        name = f"preparation.{kind}_scaling"
        pieces, columns, _, _ = weights[f"{name}.mean"].shape
        shapes[f"{name}.mean"] = shapes[f"{name}.deviation"] = (pieces, columns, 2, 1)
        shapes[f"{name}.ends"] = (pieces + 1, columns, 2, 1)
        inputs[kind] = 2 * pieces * columns
    shapes["encoder.own.weight"] = (members * hidden, inputs["context"])
    shapes["encoder.own.bias"] = (members * hidden,)
    shapes["encoder.event.weight"] = (members * hidden, sum(inputs.values()))
    shapes["encoder.output"] = (members, 2 * half, hidden)
    layers = {"projection": 2 * half}
    for n in range(architecture.couplings):
        layers |= {f"flow.couplings.{n}.hidden": half, f"flow.couplings.{n}.output": 2 * half}
    for name, columns in layers.items():
        shapes[f"{name}.weight"] = (members, 2 * half, columns)
        shapes[f"{name}.bias"] = (members, 2 * half, 1)
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise ValueError(f"{name} has the shape {weights[name].shape}, not {shape}")
