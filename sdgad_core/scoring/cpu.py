"""The default model's network in NumPy and compiled loops, for scoring on a CPU without torch.

The torch modules define the network, and are what training and a GPU run. They take some hundreds
of operations however small the batch, and torch alone takes half a gigabyte. Here the linear steps
are multiplied out, and each step names the module that it stands for. Tests hold the two forms to
the same scores. Events run along the last axis.
"""

import math
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from sdgad_core.compiling import compiled
from sdgad_core.events.batch import Batch
from sdgad_core.inputs.fitted import Weights
from sdgad_core.inputs.preparation import Preparation
from sdgad_core.model.architecture import MAX_LOG_SCALE, Architecture

Singles = NDArray[np.float32]

_TURN = threading.Lock()  # the process has one BLAS, and one setting for its threads


class _Pieces(NamedTuple):
    """`Scaling`, with an item for each input of the encoder."""

    row: NDArray[np.intp]  # in a summary whose first two axes are joined
    low: Singles
    high: Singles
    mean: Singles
    deviation: Singles

    @classmethod
    def of(cls, preparation: Preparation, kind: str) -> "_Pieces":
        ends, mean, deviation = preparation.scalings[kind]
        pieces, _, roles, _ = mean.shape
        rows = np.stack([preparation.rows[kind][:, None] * roles + np.arange(roles)] * pieces)
        return cls._make(each.ravel() for each in (rows, ends[:-1], ends[1:], mean, deviation))


class CompiledModel:
    def __init__(
        self, preparation: Preparation, architecture: Architecture, weights: Weights, threads: int
    ) -> None:
        """Raises `KeyError` or `ValueError` for weights that are not this architecture's."""

        def layer(name: str) -> tuple[Singles, Singles]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        event, context = _Pieces.of(preparation, "event"), _Pieces.of(preparation, "context")
        _check_shapes(weights, architecture, len(event.row), len(context.row))
        pieces = _Pieces._make(np.append(event[n], context[n]) for n in range(len(event)))

        # A piece that training never saw vary is constant, and so joins the bias. Many are.
        varies, events = pieces.low < pieces.high, len(event.row)
        constant = np.where(varies, 0, (pieces.low - pieces.mean) / pieces.deviation)
        self._pieces = _Pieces._make(each[varies] for each in pieces)
        own, bias = layer("encoder.own")
        self._own = (own / pieces.deviation[events:]).compress(varies[events:], 1)
        self._own_bias = (bias + own @ constant[events:])[:, None]
        added = weights["encoder.event.weight"]
        self._event = (added / pieces.deviation).compress(varies, 1)
        self._event_bias = (added @ constant)[:, None]

        # The encoder's output layer is linear, so it can follow the residual's subtraction.
        projection, self._projection_bias = layer("projection")
        self._projection = projection @ weights["encoder.output"]
        self._residual = architecture.residual
        self._couplings = [
            (*layer(f"flow.couplings.{n}.hidden"), *layer(f"flow.couplings.{n}.output"))
            for n in range(architecture.couplings)
        ]
        self._boundary, self._scale = weights["calibration.boundary"], weights["calibration.scale"]
        self._summaries, self._threads = preparation.summaries, threads
        self._blas = ThreadpoolController().select(user_api="blas")

    def score(self, batch: Batch) -> NDArray[np.float64]:
        with _TURN, self._limit_threads():
            blocks = (block.reshape(-1, block.shape[-1]) for block in self._summaries(batch))
            log_likelihood = np.concatenate([self._flow(self._encode(rows)) for rows in blocks])
        scores: NDArray[np.float64] = np.arctan2(self._scale, log_likelihood - self._boundary)
        return scores / math.pi

    def _limit_threads(self) -> AbstractContextManager[object]:
        """Setting and restoring a limit costs as much as scoring a few events."""
        limited = all(blas.num_threads == self._threads for blas in self._blas.lib_controllers)
        return nullcontext() if limited else self._blas.limit(limits=self._threads)

    def _encode(self, rows: Singles) -> Singles:
        """`CompactEncoder` and the projection: to [members, dimensions, N]."""
        inputs = _cut(rows, self._pieces)
        own = self._own @ inputs[len(inputs) - self._own.shape[1] :]
        change = self._event @ inputs
        _activate(change, self._event_bias, own, self._own_bias, self._residual)
        by_member = change.reshape(len(self._projection), -1, rows.shape[1])
        points: Singles = self._projection @ by_member + self._projection_bias
        return points

    def _flow(self, points: Singles) -> NDArray[np.float64]:
        """`Flow.log_likelihood`, as the members' mean."""
        members, dimensions, _ = points.shape
        half = dimensions // 2
        fixed, moved = points[:, :half], points[:, half:]
        log_scales = np.zeros(fixed.shape, fixed.dtype)
        for hidden, hidden_bias, output, output_bias in self._couplings:
            affine = output @ np.maximum(hidden @ fixed + hidden_bias, 0) + output_bias
            log_scale = MAX_LOG_SCALE * np.tanh(affine[:, :half])
            fixed, moved = affine[:, half:] + moved * np.exp(log_scale), fixed
            log_scales += log_scale
        mean: NDArray[np.float64] = _log_density(fixed, moved, log_scales) / (members * dimensions)
        return mean - math.log(2 * math.pi) / 2


def _check_shapes(weights: Weights, architecture: Architecture, event: int, context: int) -> None:
    """Torch checks the shapes of what it loads, but compiled loops check no index."""
    members, half, hidden = architecture.members, architecture.width, architecture.hidden
    shapes = {
        "encoder.own.weight": (members * hidden, context),
        "encoder.own.bias": (members * hidden,),
        "encoder.event.weight": (members * hidden, event + context),
        "encoder.output": (members, 2 * half, hidden),
        "calibration.boundary": (),
        "calibration.scale": (),
    }
    layers = {"projection": 2 * half}
    for n in range(architecture.couplings):
        layers |= {f"flow.couplings.{n}.hidden": half, f"flow.couplings.{n}.output": 2 * half}
    for name, columns in layers.items():
        shapes[f"{name}.weight"] = (members, 2 * half, columns)
        shapes[f"{name}.bias"] = (members, 2 * half, 1)
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise ValueError("The weights are not those of this architecture.")


@compiled
def _cut(rows: Singles, pieces: _Pieces) -> Singles:
    inputs = np.empty((len(pieces.row), rows.shape[1]), np.float32)
    for at, row in enumerate(pieces.row):
        low, high, mean = pieces.low[at], pieces.high[at], pieces.mean[at]
        for n in range(rows.shape[1]):
            inputs[at, n] = min(max(rows[row, n], low), high) - mean
    return inputs


@compiled
def _activate(
    event: Singles, event_bias: Singles, own: Singles, own_bias: Singles, residual: bool
) -> None:
    """In place of `event`: the hidden layer with the event, less the same without it."""
    zero, share = np.float32(0), np.float32(residual)
    for row in range(len(own)):
        added, bias = event_bias[row, 0], own_bias[row, 0]
        for n in range(own.shape[1]):
            without = own[row, n] + bias
            event[row, n] = max(without + event[row, n] + added, zero) - share * max(without, zero)


@compiled
def _log_density(first: Singles, second: Singles, log_scales: Singles) -> NDArray[np.float64]:
    """Summed in float64, so that close events do not tie."""
    total = np.zeros(first.shape[2])
    for member, at in np.ndindex(first.shape[:2]):
        for n in range(len(total)):
            a, b = np.float64(first[member, at, n]), np.float64(second[member, at, n])
            total[n] += log_scales[member, at, n] - (a * a + b * b) / 2
    return total
