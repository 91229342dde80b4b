"""Numbers that are far from the usual: the event's own, and those that its destination receives."""

import numpy as np

from sdgad_core.events.layout import DST, INCOMING, OUTGOING, SRC
from sdgad_core.reasons.cases import Cases, Floats, Places
from sdgad_core.reasons.findings import EVERYONE, Findings, Subject, Substitution, facts
from sdgad_core.reasons.population import PopulationStats
from sdgad_core.reasons.unusual import DEVIATIONS, RARE, oddest

_NUMBERS = 24  # each costs two scorings, so a wide mapping has only its oddest tried
_PRIOR_EVENTS = 2  # a short history has little spread by chance, so everyone's is mixed in
_MOST_EVENTS = 30  # a context's spread fades, so it never rests on the whole of a long life
_LEAST_DEVIATIONS = 1.0  # nearer than this, even a record is not worth telling
_PRECISION = 1e-6  # of a context's mean, as a share of it
_LARGEST = float(np.finfo(np.float32).max)  # that an entry can hold
_IN_TURN = np.array([SRC, EVERYONE, DST])  # the first that a number is unusual for is named


def numbers(cases: Cases, everyone: PopulationStats) -> Findings:
    places = everyone.numeric_places
    values = cases.events["numeric"][:, places]
    means, deviations = _norms(cases, everyone)
    distances = np.abs(np.arcsinh(values) - means)
    far = np.nan_to_num(distances / deviations) * (distances > _PRECISION * np.abs(means))

    # A skewed number can be an account's largest, and yet few deviations from its mean.
    ranked = (_rank_shares(cases, places) <= RARE) & (far[:EVERYONE] >= _LEAST_DEVIATIONS)
    far[:EVERYONE][ranked] = np.maximum(far[:EVERYONE][ranked], DEVIATIONS)

    sent, missing = cases.sent, np.isnan(values)
    lacking = (np.isnan(cases.past["numeric"][:, SRC][..., places]) & sent[..., None]).sum(1)
    seldom = (lacking + 1) / (sent.sum(1, keepdims=True) + 1) <= RARE
    far[SRC, missing & seldom & ~np.isnan(means[SRC])] = np.inf
    far[EVERYONE, missing & (everyone.missing <= RARE)] = np.inf
    far[far < DEVIATIONS] = 0

    rows, features = tried = oddest(far.max(0), _NUMBERS)
    whom = _IN_TURN[(far[:, rows, features][_IN_TURN] > 0).argmax(0)]
    expected = np.sinh(means[whom, rows, features])
    found = facts(
        len(rows),
        place=places[features],
        unusual_for=whom,
        value=values[tried],
        usual=np.sinh(means[SRC][tried]),
        expected=expected,
        share=everyone.missing[features],
    )
    return Findings(Subject.NUMBER, rows, found, Substitution("numeric", expected))


def _norms(cases: Cases, everyone: PopulationStats) -> tuple[Floats, Floats]:
    """[SRC | DST | EVERYONE, N, F]: where asinh of the next number is expected, and how closely."""
    means, spreads = (
        cases.contexts[field][..., everyone.numeric_places].astype(np.float64).swapaxes(0, 1)
        for field in ("mean", "spread")
    )
    counts = cases.contexts["counts"][:, [SRC, DST], [OUTGOING, INCOMING], -1]
    events = counts.round().clip(1, _MOST_EVENTS).T[..., None]
    pooled = (events * spreads**2 + _PRIOR_EVENTS * everyone.scale**2) / (events + _PRIOR_EVENTS)
    deviations = np.sqrt(pooled * (1 + 1 / events))  # the mean is uncertain too
    ones = np.ones_like(means[:1])
    return np.vstack([means, ones * everyone.center]), np.vstack(
        [deviations, ones * everyone.scale]
    )


def _rank_shares(cases: Cases, places: Places) -> Floats:
    """[SRC | DST, N, F]: the two-sided share of each one's last numbers that are as far out."""
    past, values = (
        cases.past["numeric"][..., places],
        cases.events["numeric"][:, None, None, places],
    )
    values = values.clip(-_LARGEST, _LARGEST).astype(past.dtype)
    alike = (cases.present & (cases.past["outgoing"] == [[True], [False]]))[..., None]
    above, below, known = (
        (flags & alike).sum(2) for flags in (past >= values, past <= values, ~np.isnan(past))
    )
    shares: Floats = 2 * (np.minimum(above, below) + 1) / (known + 1)
    return shares.swapaxes(0, 1)


def profile(cases: Cases, everyone: PopulationStats) -> Findings:
    """The ordinary destination has its past numbers shifted to where everyone's lie."""
    own = cases.contexts["mean"][:, DST][:, everyone.numeric_places].astype(np.float64)
    excess = np.nan_to_num(own - everyone.center)
    rows, features = tried = oddest(np.abs(excess) / everyone.scale - DEVIATIONS, 1)
    places, centers = everyone.numeric_places[features], everyone.center[features]

    def undo(copies: Cases, at: Places, which: Places) -> None:
        place, past = places[which], copies.past["numeric"]
        copies.contexts["mean"][at, DST, place] = centers[which]
        # The mean is of what it received, so what it sent stays.
        shift = excess[tried][which, None] * ~copies.past["outgoing"][at, DST]
        shifted = np.sinh(np.arcsinh(past[at, DST, :, place]) - shift)
        past[at, DST, :, place] = shifted.clip(-_LARGEST, _LARGEST)

    usual = np.sinh(centers)
    found = facts(
        len(rows),
        place=places,
        unusual_for=EVERYONE,
        value=np.sinh(own[tried]),
        usual=usual,
        expected=usual,
    )
    return Findings(Subject.PROFILE, rows, found, undo)
