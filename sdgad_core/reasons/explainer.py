"""Scores copies of each event with its findings made ordinary, and keeps those that mattered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.batch import Batch
from sdgad_core.events.layout import DST, SRC
from sdgad_core.reasons import categories, direction, numbers, peers, timing
from sdgad_core.reasons.cases import Cases, Floats, Places
from sdgad_core.reasons.findings import Cause, Findings, Substitution
from sdgad_core.reasons.population import PopulationStats

Score = Callable[[Batch], Floats]
Sets = NDArray[np.int64]  # of one event's findings, a bit for each; it has fewer than _SET_BITS

_CAUSES = 3
# Effects are in log odds, in which the worst events' scores do not crowd together.
_LEAST_EFFECT = 0.01  # far above what batching does to a score, so noise is never a cause
_LEAST_SHARE = 0.1  # of the event's largest effect
_BLOCK_ENTRIES = 16_384  # events times L in one pass, which bounds its memory
_SET_BITS = 48  # an event's row in its block goes above them


@dataclass(frozen=True)
class Explainer:
    """The copies are raw batches, so they suit any encoder and any inputs made from them."""

    history: int  # the model's L
    everyone: PopulationStats

    def explain(self, batch: Batch, score: Score) -> list[list[Cause]]:
        """Each event's causes, strongest first."""
        size = max(_BLOCK_ENTRIES // self.history, 1)
        blocks = (batch[start : start + size] for start in range(0, len(batch), size))
        return [causes for block in blocks for causes in self._explain(block, score)]

    def _explain(self, batch: Batch, score: Score) -> list[list[Cause]]:
        cases = Cases.of(batch, self.history)
        found: list[list[Cause]] = [[] for _ in range(len(batch))]
        kinds = [kind for kind in self._findings(cases) if len(kind.rows)]
        if not kinds:
            return found
        rows = np.concatenate([kind.rows for kind in kinds])
        drops, effects = _weigh(cases, kinds, rows, score)

        subjects = [kind.subject for kind in kinds for _ in range(len(kind.rows))]
        facts = [each for kind in kinds for each in kind.facts.tolist()]
        largest = np.zeros(len(batch))
        np.maximum.at(largest, rows, effects)
        telling = np.flatnonzero(effects >= np.maximum(_LEAST_SHARE * largest[rows], _LEAST_EFFECT))
        for finding in telling[np.argsort(-effects[telling], kind="stable")].tolist():
            if len(causes := found[rows[finding]]) < _CAUSES:
                causes.append(Cause(subjects[finding], float(drops[finding]), *facts[finding]))
        return found

    def _findings(self, cases: Cases) -> Iterator[Findings]:
        """In the order in which they are undone: the hour moves the times that the pace sets."""
        if len(self.everyone.numeric_places):
            yield numbers.numbers(cases, self.everyone)
            yield numbers.profile(cases, self.everyone)
        if len(self.everyone.categorical_places):
            yield categories.categories(cases, self.everyone)
        yield timing.velocity(cases, SRC)
        yield timing.velocity(cases, DST)
        yield from peers.strangers(cases)
        yield direction.direction(cases, SRC)
        yield direction.direction(cases, DST)
        yield timing.time_of_day(cases, self.everyone)


def _weigh(
    cases: Cases, kinds: Sequence[Findings], rows: Places, score: Score
) -> tuple[Floats, Floats]:
    """Each finding's drop in score, and its effect.

    The effect is the mean of what the finding adds with all the others present and with none, so
    two that would each flag the event do not hide each other. For two, it is the Shapley value.
    """
    order = np.argsort(rows, kind="stable")
    bits = np.empty(len(rows), np.int64)
    bits[order] = 1 << (np.arange(len(rows)) - np.searchsorted(rows[order], rows[order]))
    every = (1 << np.bincount(rows)[rows]) - 1
    undone = np.stack([np.zeros_like(bits), bits, every - bits, every])
    keys, copies = np.unique(rows << _SET_BITS | undone, return_inverse=True)

    scores = score(_copies(cases, kinds, bits, keys))[copies.reshape(undone.shape)]
    whole, without, alone, none = _log_odds(scores)
    return np.maximum(scores[0] - scores[1], 0), (whole - without + alone - none) / 2


def _copies(cases: Cases, kinds: Sequence[Findings], bits: Sets, keys: Sets) -> Batch:
    """For each key, its event with its set undone. Those that differ in features share entries."""
    each = np.split(bits, np.cumsum([len(kind.rows) for kind in kinds[:-1]], dtype=np.intp))
    features = np.zeros(len(cases.events), np.int64)
    for kind, own in zip(kinds, each, strict=True):
        if isinstance(kind.undo, Substitution):
            np.bitwise_or.at(features, kind.rows, own)
    histories, shared = np.unique(keys & ~features[keys >> _SET_BITS], return_inverse=True)

    altered = cases.copy(histories >> _SET_BITS)
    for kind, own in zip(kinds, each, strict=True):
        if not isinstance(kind.undo, Substitution):
            kind.undo(altered, *_undoing(histories, kind.rows, own))
    batch = altered.batch(shared)
    for kind, own in zip(kinds, each, strict=True):
        if isinstance(kind.undo, Substitution):
            at, which = _undoing(keys, kind.rows, own)
            batch.events[kind.undo.field][at, kind.facts["place"][which]] = kind.undo.values[which]
    return batch


def _undoing(keys: Sets, rows: Places, bits: Sets) -> tuple[Places, Places]:
    """Every pair of a key and a finding in its set. The keys ascend."""
    start, stop = np.searchsorted(keys >> _SET_BITS, [rows, rows + 1])
    which = np.repeat(np.arange(len(rows)), stop - start)
    at = np.arange(len(which)) + (stop - np.cumsum(stop - start))[which]
    undone = keys[at] & bits[which] != 0
    return at[undone], which[undone]


def _log_odds(scores: Floats) -> Floats:
    scores = scores.clip(1e-15, 1 - 1e-15)
    return np.log(scores / (1 - scores))
