"""The trained network from raw columns to scores, with its linear steps multiplied out.

Events run along the last axis. Each step names the torch module that it stands for.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.compiling import compiled
from sdgad_core.inputs.fitted import Weights
from sdgad_core.model.architecture import MAX_LOG_SCALE, Architecture

Singles = NDArray[np.float32]


class _Pieces(NamedTuple):
    """`Scaling`, with an item for each input of the encoder."""

    row: NDArray[np.intp]  # in the raw columns
    low: Singles
    high: Singles
    mean: Singles
    deviation: Singles

    @classmethod
    def of(cls, weights: Weights, kind: str, first_row: int) -> "_Pieces":
        ends, mean, deviation = (
            weights[f"preparation.{kind}_scaling.{name}"] for name in ("ends", "mean", "deviation")
        )
        rows = first_row + np.tile(np.arange(mean[0].size), len(mean))
        return cls(rows, *(each.ravel() for each in (ends[:-1], ends[1:], mean, deviation)))


class Network:
    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        def layer(name: str) -> tuple[Singles, Singles]:
            return weights[f"{name}.weight"], weights[f"{name}.bias"]

        event = _Pieces.of(weights, "event", 0)
        context = _Pieces.of(weights, "context", event.row.max() + 1)
        pieces = _Pieces._make(np.append(event[n], context[n]) for n in range(len(event)))
        self._rows = pieces.row.max() + 1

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
        surplus = f"flow.couplings.{architecture.couplings}.hidden.weight" in weights
        if surplus or not len(own) == len(bias) == len(added):  # `_activate` checks no index
            raise ValueError("The weights are not those of this architecture.")
        self._boundary, self._scale = weights["calibration.boundary"], weights["calibration.scale"]

    def score(self, columns: Singles) -> NDArray[np.float64]:
        """`columns` is [the event's and then the context's, 2, N]."""
        log_likelihood = self._flow(self._encode(columns.reshape(self._rows, columns.shape[-1])))
        scores: NDArray[np.float64] = np.arctan2(self._scale, log_likelihood - self._boundary)
        return scores / math.pi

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
        log_scales = np.zeros_like(fixed)
        for hidden, hidden_bias, output, output_bias in self._couplings:
            affine = output @ (hidden @ fixed + hidden_bias).clip(0, np.inf) + output_bias
            log_scale = MAX_LOG_SCALE * np.tanh(affine[:, :half])
            fixed, moved = affine[:, half:] + moved * np.exp(log_scale), fixed
            log_scales += log_scale
        mean: NDArray[np.float64] = _log_density(fixed, moved, log_scales) / (members * dimensions)
        return mean - math.log(2 * math.pi) / 2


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
