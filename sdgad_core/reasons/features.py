"""Trials of features: the event's become the source's usual, and the destination's everyone's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.fitted import Fitted
from sdgad_core.layout import DST, SRC
from sdgad_core.reasons.trials import Cases, Places, Subject, Trials, commonest, facts

# A trial costs as much as scoring an event, so a wide mapping tries only its oddest features.
_NUMBERS, _PROFILES, _CATEGORIES = 24, 1, 12
_PRECISION = 1e-6  # of a context's mean, as a share of it
_LARGEST = float(np.finfo(np.float32).max)  # that an entry can hold


class Typical(NamedTuple):
    """The model's features, and what stands in for each at an account that has no usual value."""

    numeric_places: Places  # [F]: columns of the stored layout
    center: NDArray[np.float64]  # [F], of asinh
    scale: NDArray[np.float64]  # [F], likewise
    categorical_places: Places  # [C]
    category: NDArray[np.int64]  # [C]

    @classmethod
    def of(cls, fitted: Fitted, numeric_places: Places, categorical_places: Places) -> "Typical":
        top = np.take_along_axis(fitted.hashes, fitted.ranks.argmin(1, keepdims=True), 1)[:, 0]
        return cls(numeric_places, fitted.center, fitted.scale, categorical_places, top)


def numbers(cases: Cases, typical: Typical) -> Trials:
    places, source = typical.numeric_places, cases.contexts[:, SRC]
    values = cases.events["numeric"][:, places]
    own, spread = (source[field][:, places].astype(np.float64) for field in ("mean", "spread"))
    target = np.where(np.isnan(own), typical.center, own)
    distance = np.abs(np.arcsinh(values) - target)
    distance[distance <= _PRECISION * np.abs(target)] = 0
    # A short history has little spread by chance, so everyone's is mixed in.
    oddness = distance / np.hypot(np.nan_to_num(spread), typical.scale / 2)
    # A missing value is odd only for an account that has given one before.
    oddness = np.where(np.isnan(values), np.where(np.isnan(own), 0, np.inf), oddness)

    rows, features = tried = _oddest(oddness, _NUMBERS)
    batch = cases.batch(rows)
    batch.events["numeric"][np.arange(len(rows)), places[features]] = np.sinh(target[tried])
    found = facts(len(rows), place=places[features], value=values[tried], usual=np.sinh(own[tried]))
    return Trials(Subject.NUMBER, rows, batch, found)


def profile(cases: Cases, typical: Typical) -> Trials:
    """A destination whose past numbers lie far from everyone's has them shifted there."""
    places = typical.numeric_places
    own = cases.contexts["mean"][:, DST][:, places].astype(np.float64)
    excess = np.nan_to_num(own - typical.center)
    rows, features = tried = _oddest(np.abs(excess) / typical.scale - 1, _PROFILES)

    trial, each, place = cases.copy(rows), np.arange(len(rows)), places[features]
    trial.contexts["mean"][each, DST, place] = typical.center[features]
    # The mean is of what it received, so what it sent stays.
    shift = excess[tried][:, None] * ~trial.past["outgoing"][:, DST]
    shifted = np.sinh(np.arcsinh(trial.past["numeric"][each, DST, :, place]) - shift)
    trial.past["numeric"][each, DST, :, place] = shifted.clip(-_LARGEST, _LARGEST)
    usual = np.sinh(typical.center[features])
    found = facts(len(rows), place=place, value=np.sinh(own[tried]), usual=usual)
    return Trials(Subject.PROFILE, rows, trial.batch(), found)


def categories(cases: Cases, typical: Typical) -> Trials:
    places, sent = typical.categorical_places, cases.sent[:, None]
    values = cases.events["categorical"][:, places]
    earlier = cases.past["categorical"][:, SRC][..., places].swapaxes(1, 2)  # [N, C, L]
    entry, most = commonest(earlier[..., None] == earlier[..., None, :], sent)
    times = ((earlier == values[..., None]) & sent).sum(-1)
    favourite = np.take_along_axis(earlier, entry[..., None], -1)[..., 0]
    # An account's favourite may be risky in itself, so that is tried against everyone's.
    target = np.where(times < most, favourite, typical.category)
    oddness = (1 + most - times) * (values != target)

    rows, features = tried = _oddest(oddness, _CATEGORIES)
    batch = cases.batch(rows)
    batch.events["categorical"][np.arange(len(rows)), places[features]] = target[tried]
    out_of = cases.sent.sum(-1)[rows]
    found = facts(len(rows), place=places[features], times=times[tried], out_of=out_of)
    return Trials(Subject.CATEGORY, rows, batch, found)


def _oddest(oddness: NDArray[np.number], limit: int) -> tuple[Places, Places]:
    """The rows and columns of each row's largest values above 0."""
    order = np.argsort(-oddness, kind="stable")[:, :limit]
    rows, ranks = np.nonzero(np.take_along_axis(oddness, order, -1) > 0)
    return rows, order[rows, ranks]
