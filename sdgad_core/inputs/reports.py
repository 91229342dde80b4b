"""The frauds that were reported at an event's nodes.

Counts suit a long or busy history. Marks tell that a compromise has ended, which counts cannot.
"""

import numpy as np
from numpy import float32

from sdgad_core.compiling import compiled
from sdgad_core.events.layout import HORIZONS, MARKED, REPORT_HORIZONS
from sdgad_core.inputs.activity import FEW, HORIZON_NAMES
from sdgad_core.inputs.entities import of_payer
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import NEVER, EventBlock, Ints, Singles, Spans, age, int64, log1p

_FIRST = HORIZONS.index(REPORT_HORIZONS[0])  # from there on, events and reports decay alike
_LOOKS_BACK = (1, 3, 8)

# Counts and ages are logarithms. An entry is ripe once it is old enough to have been reported.
_COUNTS = [f"{side}_{span}" for side in ("received", "sent") for span in HORIZON_NAMES[_FIRST:]]
EVENT = (
    *(f"reports_{count}" for count in _COUNTS),
    *(f"report_rate_{count}" for count in _COUNTS),
    "since_reported_received",
    "since_reported_sent",
    *(f"reported_of_last_{back}" for back in _LOOKS_BACK),
    "unreported_since",
)
_AT = numbered(EVENT)


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    reports = block.contexts["reports"]
    _fill(out, block.windows, reports, block.contexts["counts"], fitted.label_delay[0])


def _summarise_entities(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    _summarise(block.entities, fitted, of_payer(out, block.entities))


@compiled
def _fill(out: Singles, windows: Spans, reports: Ints, events: Singles, delay: int) -> None:
    firsts, stops, now, time = windows
    for role, n in np.ndindex(stops.shape):
        known = reports[n, role]
        for side in range(2):
            for horizon in range(len(REPORT_HORIZONS)):
                count, at = known["counts"][side, horizon], side * len(REPORT_HORIZONS) + horizon
                out[at, role, n] = np.log1p(count / float32(FEW))
                rate = count / (events[n, role, side, _FIRST + horizon] + 1)
                out[_AT.report_rate_received_day + at, role, n] = np.sqrt(min(rate, 1))
            since = age(now[n] - known["latest"][side]) if known["counts"][side, -1] else NEVER
            out[_AT.since_reported_received + side, role, n] = log1p(since)
        stop = int64(stops[role, n])
        ripe = reported = 0
        unreported = -1
        for back in range(min(stop - firsts[role, n], MARKED)):
            marked = known["marks"] >> back & 1
            if marked or now[n] - time[stop - 1 - back] > delay:
                if marked and not reported:
                    unreported = ripe
                ripe, reported = ripe + 1, reported + marked
                for place, most in enumerate(_LOOKS_BACK):
                    if ripe <= most:
                        out[_AT.reported_of_last_1 + place, role, n] = reported / ripe
        out[_AT.unreported_since, role, n] = log1p(unreported if reported else MARKED)


FAMILY = Family(_summarise, EVENT, reads_reports=True)
OF_ENTITIES = Family(_summarise_entities, EVENT, per_feature="entities", reads_reports=True)
