"""The frauds that were reported at an event's nodes.

Counts suit a long or busy history. Marks tell that a compromise has ended, which counts cannot.
An entry is *cleared* once it is old enough to have been reported, and has not been.
"""

from math import asinh, hypot, isnan

import numpy as np

from sdgad_core.compiling import compiled
from sdgad_core.events.layout import DAY, HORIZONS, MARKED, NO_NODE, REPORT_HORIZONS, SRC
from sdgad_core.inputs.activity import FEW, HORIZON_NAMES
from sdgad_core.inputs.entities import of_payer
from sdgad_core.inputs.family import Family, numbered
from sdgad_core.inputs.fitted import Fitted
from sdgad_core.inputs.histories import (
    NEVER,
    Doubles,
    EventBlock,
    Flags,
    Ints,
    Singles,
    Spans,
    age,
    int64,
    log1p,
)
from sdgad_core.inputs.numeric import RESOLUTION, bounded

_FIRST = HORIZONS.index(REPORT_HORIZONS[0])  # from there on, events and reports decay alike
_LOOKS_BACK = (1, 3, 8, MARKED)
_RUN_WEEKS = (0, 1, 2, 4, 8)

# Counts and ages are logarithms.
_COUNTS = [f"{side}_{span}" for side in ("received", "sent") for span in HORIZON_NAMES[_FIRST:]]
EVENT = (
    *(f"reports_{count}" for count in _COUNTS),
    *(f"report_rate_{count}" for count in _COUNTS),
    "since_reported_received",
    "since_reported_sent",
    # Among the reported and the cleared entries in the event's direction.
    *(f"reported_of_last_{back}" for back in _LOOKS_BACK),
    "cleared_since_reported",
    "reported_lately",  # 1 while reports keep coming, and less as the next is overdue
    "reported_run",  # the latest that were reported, with none cleared between them
    # How far the run has lasted into each span. One column would blur when such runs end.
    *(f"reported_run_to_week_{weeks}" for weeks in _RUN_WEEKS[1:]),
    "reported_with_other",
    "reported_shared_peers",  # whom the other endpoint has met too
)
NUMERIC = ("against_cleared", "against_highest_cleared", "against_reported")
_AT, _NUMERIC_AT = numbered(EVENT), numbered(NUMERIC)


def _summarise(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    _summarise_nodes(block, fitted, out, outgoing=SRC)
    marks = block.contexts["reports"]["marks"].T.copy()
    _fill_peers(out, block.windows, marks, block.nodes, block.entries.peer)


def _summarise_entities(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    _summarise_nodes(block.entities, fitted, of_payer(out, block.entities), outgoing=-1)


def _summarise_nodes(block: EventBlock, fitted: Fitted, out: Singles, outgoing: int) -> None:
    """`outgoing` is the role that pays."""
    known, events = block.contexts["reports"], block.contexts["counts"]
    _fill_counts(out, block.windows.now, known, events)
    marks, directions = known["marks"].T.copy(), block.entries.outgoing
    _fill_marks(out, block.windows, marks, directions, outgoing, fitted.label_delay[0])


@compiled
def _fill_counts(out: Singles, now: Ints, reports: Ints, events: Singles) -> None:
    for n, role in np.ndindex(reports.shape):
        known = reports[n, role]
        for side in range(2):
            reported = known["counts"][side, -1] > 0
            latest = age(now[n] - known["latest"][side]) if reported else NEVER
            out[_AT.since_reported_received + side, role, n] = log1p(latest)
            for horizon in range(len(REPORT_HORIZONS) if reported else 0):
                count, at = known["counts"][side, horizon], side * len(REPORT_HORIZONS) + horizon
                rate = count / (events[n, role, side, _FIRST + horizon] + 1)
                out[_AT.reports_received_day + at, role, n] = log1p(count / FEW)
                out[_AT.report_rate_received_day + at, role, n] = log1p(min(rate, 1) / FEW)


@compiled
def _fill_marks(
    out: Singles, windows: Spans, marks: Ints, outgoing: Flags, payer: int, delay: int
) -> None:
    firsts, stops, now, time = windows
    out[_AT.cleared_since_reported] = log1p(MARKED)
    for role, n in np.ndindex(stops.shape):
        if not marks[role, n]:
            continue
        stop, run_start = int64(stops[role, n]), -1
        judged = reported = run = cleared_before_run = 0
        for back in range(min(stop - firsts[role, n], MARKED)):
            entry, marked = stop - 1 - back, marks[role, n] >> back & 1
            if outgoing[entry] != (role == payer) or not (marked or now[n] - time[entry] > delay):
                continue
            if marked and not reported:
                out[_AT.cleared_since_reported, role, n] = log1p(judged)
                overdue = max(now[n] - time[entry] - delay, 0) / DAY
                out[_AT.reported_lately, role, n] = 1 / (1 + overdue)
                cleared_before_run = judged
            if marked and judged - reported == cleared_before_run:
                run, run_start = run + 1, entry
            judged, reported = judged + 1, reported + marked
            for place, most in enumerate(_LOOKS_BACK):
                if judged <= most:
                    out[_AT.reported_of_last_1 + place, role, n] = reported / judged
        out[_AT.reported_run, role, n] = log1p(run)
        weeks = (now[n] - time[run_start] - delay) / (7 * DAY) if run else 0.0
        for span in range(len(_RUN_WEEKS) - 1):
            low, high = _RUN_WEEKS[span], _RUN_WEEKS[span + 1]
            lasted = (min(max(weeks, low), high) - low) / (high - low)
            out[_AT.reported_run_to_week_1 + span, role, n] = lasted


@compiled
def _fill_peers(out: Singles, windows: Spans, marks: Ints, nodes: Ints, peer: Ints) -> None:
    firsts, stops, _, _ = windows
    for role, n in np.ndindex(stops.shape):
        if not marks[role, n]:
            continue
        stop, with_other, shared = int64(stops[role, n]), 0, 0
        for back in range(min(stop - firsts[role, n], MARKED)):
            if marks[role, n] >> back & 1:
                one, theirs = peer[stop - 1 - back], False
                for entry in range(int64(firsts[1 - role, n]), int64(stops[1 - role, n])):
                    theirs |= peer[entry] == one
                with_other += one == nodes[1 - role, n]
                shared += theirs and one != NO_NODE
        out[_AT.reported_with_other, role, n] = log1p(with_other)
        out[_AT.reported_shared_peers, role, n] = log1p(shared)


def _summarise_numbers(block: EventBlock, fitted: Fitted, out: Singles) -> None:
    _fill_numbers(
        out.reshape(len(NUMERIC), len(fitted.center), *out.shape[1:]),
        block.windows,
        block.contexts["reports"]["marks"].T.copy(),
        block.entries.outgoing,
        np.arcsinh(block.features("numeric", block.events["numeric"])),
        block.entries.numeric,
        fitted,
    )


@compiled
def _fill_numbers(
    out: Singles,
    windows: Spans,
    marks: Ints,
    outgoing: Flags,
    values: Doubles,
    past: Singles,
    fitted: Fitted,
) -> None:
    """A takeover drags an account's usual along, but not that of its cleared entries."""
    firsts, stops, now, time = windows
    for role, n in np.ndindex(stops.shape):
        stop = int64(stops[role, n])
        for f in range(len(values)):
            cleared = reported = 0
            of_cleared, of_reported, highest = 0.0, 0.0, -np.inf
            for back in range(min(stop - firsts[role, n], MARKED)):
                entry = stop - 1 - back
                value = past[f, entry]
                if outgoing[entry] != (role == SRC) or isnan(value):
                    continue
                if marks[role, n] >> back & 1:
                    reported, of_reported = reported + 1, of_reported + value
                elif now[n] - time[entry] > fitted.label_delay[0]:
                    cleared, of_cleared, highest = (
                        cleared + 1,
                        of_cleared + value,
                        max(highest, value),
                    )
            scale = hypot(fitted.scale[f], fitted.center[f] * RESOLUTION) / 2
            if cleared:
                for at, usual in enumerate((of_cleared / cleared, highest)):
                    out[at, f, role, n] = bounded((values[f, n] - asinh(usual)) / scale)
            if reported:
                gap = values[f, n] - asinh(of_reported / reported)
                out[_NUMERIC_AT.against_reported, f, role, n] = bounded(gap / scale)


FAMILY = Family(_summarise, EVENT, reads_reports=True)
OF_NUMBERS = Family(_summarise_numbers, NUMERIC, per_feature="numeric", reads_reports=True)
OF_ENTITIES = Family(_summarise_entities, EVENT[:-2], per_feature="entities", reads_reports=True)
