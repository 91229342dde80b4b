"""What each node keeps of the frauds that were reported among its events.

A reported id has a *standing label* under a key of its own, which makes a report count once
however often, and in whatever order, its labels come. The node's record gains a *ledger*: the
reports of its `MARKED` newest reported events, decayed counts of all the others and, for windows,
when the latest of those became known. A node that was never reported has neither, and costs no
work here.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Ints, Mask
from sdgad_core.compiling import compiled
from sdgad_core.errors import ModelError
from sdgad_core.events.batch import as_bytes, pairs
from sdgad_core.events.layout import DAY, KNOWN_REPORTS, MARKED, REPORT_HORIZONS, SRC, Records
from sdgad_core.events.windows import CAP, Measure, Window

NEVER = -(2**62)

_RATES = 1 / np.array(REPORT_HORIZONS)
_EVER = len(REPORT_HORIZONS) - 1
_TIMED = CAP + MARKED  # folded reports, in each direction. The spare ones allow for withdrawals.

# A ledger is this, `size` rows, and then the `timed` times, by direction.
_LEDGER = np.dtype(
    [
        ("newest", "<i8"),  # the time of the newest event with any label
        ("exact_after", "<i8"),  # an event until then may lack a withdrawn or a folded report
        ("size", "u1"),
        # Of the reports that have no row.
        ("folded", "<f8", (2, len(REPORT_HORIZONS))),
        ("folded_as_of", "<i8"),  # when the last of them became known
        ("folded_latest", "<i8"),  # the newest of their events
        ("timed", "u1", (2,)),
    ]
)
_ROW = np.dtype([("id", "<i8"), ("time", "<i8"), ("known_at", "<i8"), ("outgoing", "?")])
_STANDING = np.dtype(
    [
        ("fraud_at", "<i8"),  # the latest `labeled_at` of each kind
        ("honest_at", "<i8"),
        ("known_at", "<i8"),  # since when it counts as fraud, or NEVER
        ("outgoing", "?"),
    ]
)
_NO_LEDGER = np.array((NEVER, NEVER, 0, 0, NEVER, NEVER, 0), _LEDGER).tobytes()
_NO_STANDING = np.array((NEVER, NEVER, NEVER, False), _STANDING).tobytes()

NODE_BYTES = 8  # a standing label's key is its node and then its id


class Visits(NamedTuple):
    """The updates of a batch's events, and their contexts' windows on `ids`."""

    order: Ints  # [M]: node by node
    ends: Ints  # [K]: of each node's, in `order`
    time: Ints  # [M]
    erasing: Mask
    read_only: Mask
    stop: Ints
    size: Ints
    ids: Ints  # [E]
    roles: NDArray[np.uint8]  # [M]
    windows: Floats  # [M, W], where those of reports are to be filled in


class LabelChanges(NamedTuple):
    """For a store, in this order."""

    cleared: Sequence[int] = ()  # nodes that lose all their standing labels
    written: Sequence[tuple[bytes, bytes]] = ()


def node_key(node: int) -> bytes:
    return node.to_bytes(NODE_BYTES, "little", signed=True)


def newest_labelled(ledgers: Sequence[bytes]) -> Ints:
    """The time of each one's newest event with a label, or `NEVER`."""
    times: Ints = _summaries(ledgers)["newest"]
    return times


def apply_reports(
    windows: Sequence[Window],
    expiry: int,
    nodes: Ints,
    ledgers: dict[int, bytes],
    last_seen: Ints,
    visits: Visits,
    reports: Records,
    standing_labels: Callable[[list[bytes]], Sequence[bytes | None]],
) -> tuple[Records, Mask, LabelChanges]:
    """What each update knows of reports, and whether it came too late to know all that it should.

    `ledgers`, by place in `nodes`, are changed in place.
    A report takes effect before its node's first later update or, without one, at the end.
    """
    reports = reports.take(np.lexsort((reports["due"], reports["node"])))
    owners = nodes.searchsorted(reports["node"])
    involved = np.union1d(np.fromiter(ledgers, np.int64, len(ledgers)), owners)
    places = involved.tolist()
    stored = [ledgers.get(place, b"") for place in places]
    summaries, rows = _summaries(stored), _rows(stored)
    times = _times(stored, summaries)
    counted = [(w, *spec[:2]) for w, spec in enumerate(windows) if spec.measure == Measure.REPORTS]
    spans = np.array(counted, np.int64).reshape(-1, 3)

    _, firsts, slots = np.unique(
        pairs(reports["node"], reports["id"]), return_index=True, return_inverse=True
    )
    keys = as_bytes(np.column_stack([reports["node"], reports["id"]]).astype("<i8")[firsts])
    labels = bytearray().join([found or _NO_STANDING for found in standing_labels(keys)])
    if len(labels) != len(keys) * _STANDING.itemsize:
        raise ModelError("A stored label is damaged: it has the wrong length.")
    standings = np.frombuffer(labels, _STANDING)

    active = np.maximum(last_seen[involved], summaries["newest"])
    ends = owners.searchsorted(involved, "right")
    known, late = np.zeros(len(visits.time), KNOWN_REPORTS), np.zeros(len(visits.time), bool)
    state = standings, summaries, rows, times, spans
    cleared = _walk(expiry, involved, active, visits, reports, ends, slots, *state, known, late)

    for at in np.flatnonzero(cleared | (np.diff(ends, prepend=0) > 0)).tolist():
        ledgers.pop(places[at], None)
        if summaries["newest"][at] != NEVER:
            kept = rows[at, : summaries["size"][at]]
            ledgers[places[at]] = summaries[at].tobytes() + kept.tobytes()
            if any(timed := summaries["timed"][at].tolist()):
                ledgers[places[at]] += times[at][np.arange(_TIMED) < np.c_[timed]].tobytes()
    written = zip(keys, as_bytes(standings), strict=True)
    kept_labels = [pair for pair in written if pair[1] != _NO_STANDING]
    return known, late, LabelChanges(nodes[involved[cleared]].tolist(), kept_labels)


def _summaries(ledgers: Sequence[bytes]) -> Records:
    heads = [ledger[: _LEDGER.itemsize] or _NO_LEDGER for ledger in ledgers]
    return np.frombuffer(bytearray().join(heads), _LEDGER)


def _rows(ledgers: Sequence[bytes]) -> Records:
    """With room for one more than a ledger keeps."""
    width = (MARKED + 1) * _ROW.itemsize
    part = slice(_LEDGER.itemsize, _LEDGER.itemsize + width)
    padded = [ledger[part].ljust(width, b"\0") for ledger in ledgers]
    return np.frombuffer(bytearray().join(padded), _ROW).reshape(-1, MARKED + 1)


def _times(ledgers: Sequence[bytes], summaries: Records) -> Ints:
    """[K, INCOMING | OUTGOING, _TIMED], in no order."""
    times, timed = np.empty((len(ledgers), 2, _TIMED), "<i8"), summaries["timed"]
    for at in np.flatnonzero(timed.any(axis=1)).tolist():
        start = _LEDGER.itemsize + int(summaries["size"][at]) * _ROW.itemsize
        times[at][np.arange(_TIMED) < np.c_[timed[at]]] = np.frombuffer(ledgers[at][start:], "<i8")
    return times


@compiled
def _walk(
    expiry: int,
    involved: Ints,
    last_active: Ints,
    visits: Visits,
    reports: Records,
    report_ends: Ints,
    slots: Ints,
    standings: Records,
    ledgers: Records,
    rows: Records,
    times: Ints,
    spans: Ints,
    known: Records,
    late: Mask,
) -> Mask:
    """Fills `known` and `late`, and returns which nodes lost a ledger, to erasure or expiry."""
    cleared = np.zeros(len(involved), np.bool_)
    report = 0
    for at, node in enumerate(involved):
        ledger, active, own_slots = ledgers[at], last_active[at], slots[report : report_ends[at]]
        visit = visits.ends[node - 1] if node else 0
        while visit < visits.ends[node] or report < report_ends[at]:
            update = visits.order[visit] if visit < visits.ends[node] else -1
            if report < report_ends[at] and (
                update < 0 or reports[report]["due"] < visits.time[update]
            ):
                label = reports[report]
                if active < max(label["labeled_at"], label["time"]) - expiry:
                    cleared[at] |= _clear(ledger, standings, own_slots)
                _take_label(ledger, rows[at], times[at], standings[slots[report]], label)
                active, report = max(active, label["time"]), report + 1
                continue

            now, changes = visits.time[update], not visits.read_only[update]
            if not (visits.erasing[update] or active < now - expiry):
                window = visits.ids[visits.stop[update] - visits.size[update] : visits.stop[update]]
                _describe(known[update], ledger, rows[at], now, window)
                late[update] = now <= ledger["exact_after"]
                for column, role, over in spans:
                    if role == visits.roles[update]:
                        count = _count(ledger, rows[at], times[at], role == SRC, now - over, now)
                        visits.windows[update, column] = count
            elif visits.erasing[update] or changes:
                cleared[at] |= _clear(ledger, standings, own_slots)
                active = NEVER
            active, visit = max(active, now) if changes else active, visit + 1
    return cleared


@compiled
def _clear(ledger: np.void, standings: Records, slots: Ints) -> bool:
    """Returns whether there was anything to clear."""
    if ledger["newest"] == NEVER:
        return False
    ledger["newest"] = ledger["folded_as_of"] = ledger["folded_latest"] = NEVER
    ledger["exact_after"], ledger["size"] = NEVER, 0
    ledger["folded"][:] = ledger["timed"][:] = 0
    for slot in slots:
        standing = standings[slot]
        standing["fraud_at"] = standing["honest_at"] = standing["known_at"] = NEVER
        standing["outgoing"] = False
    return True


@compiled
def _take_label(
    ledger: np.void, rows: Records, times: Ints, standing: np.void, label: np.void
) -> None:
    """The latest label stands, and of equal times the last to come.

    A fraud is known from the first of its labels that no honest one follows, so sending it again
    does not make it news.
    """
    at, was = label["labeled_at"], standing["known_at"]
    known_at = was
    if label["fraud"] and at >= standing["honest_at"]:
        standing["fraud_at"], known_at = max(standing["fraud_at"], at), max(at, label["time"])
        known_at = known_at if was == NEVER else min(was, known_at)
    elif not label["fraud"]:
        standing["honest_at"] = max(standing["honest_at"], at)
        if at >= standing["fraud_at"]:
            known_at = NEVER
        elif NEVER < was <= at:
            known_at = standing["fraud_at"]

    ledger["newest"] = max(ledger["newest"], label["time"])
    if known_at != was and was != NEVER:
        _withdraw(ledger, rows, times, label["id"], was, standing["outgoing"])
        ledger["exact_after"] = max(ledger["exact_after"], at)
    if known_at != was and known_at != NEVER:
        standing["outgoing"] = label["outgoing"]
        _add(ledger, rows, times, label, known_at)
    standing["known_at"] = known_at


@compiled
def _add(ledger: np.void, rows: Records, times: Ints, label: np.void, known_at: int) -> None:
    new = rows[ledger["size"]]
    new["id"], new["time"], new["known_at"] = label["id"], label["time"], known_at
    new["outgoing"] = label["outgoing"]
    if ledger["size"] < MARKED:
        ledger["size"] += 1
        return
    oldest = 0
    for place in range(1, MARKED + 1):
        if (rows[place]["time"], rows[place]["id"]) < (rows[oldest]["time"], rows[oldest]["id"]):
            oldest = place
    _fold(ledger, rows[oldest]["known_at"], rows[oldest]["outgoing"], 1.0)
    side = int(rows[oldest]["outgoing"])
    if ledger["timed"][side] < _TIMED:
        times[side, ledger["timed"][side]] = rows[oldest]["known_at"]
        ledger["timed"][side] += 1
    else:
        times[side, times[side].argmin()] = max(rows[oldest]["known_at"], times[side].min())
    ledger["folded_latest"] = max(ledger["folded_latest"], rows[oldest]["time"])
    rows[oldest] = rows[MARKED]


@compiled
def _withdraw(
    ledger: np.void, rows: Records, times: Ints, event: int, known_at: int, outgoing: bool
) -> None:
    for place in range(ledger["size"]):
        if rows[place]["id"] == event:
            ledger["size"] -= 1
            rows[place] = rows[ledger["size"]]
            return
    _fold(ledger, known_at, outgoing, -1.0)
    side = int(outgoing)
    for place in range(ledger["timed"][side]):
        if times[side, place] == known_at:
            ledger["timed"][side] -= 1
            times[side, place] = times[side, ledger["timed"][side]]
            return


@compiled
def _fold(ledger: np.void, known_at: int, outgoing: bool, sign: float) -> None:
    counts, as_of = ledger["folded"], max(ledger["folded_as_of"], known_at)
    for horizon, rate in enumerate(_RATES):
        counts[:, horizon] *= np.exp((ledger["folded_as_of"] - as_of) * rate)
        counts[int(outgoing), horizon] += sign * np.exp((known_at - as_of) * rate)
    ledger["folded_as_of"], ledger["exact_after"] = as_of, max(ledger["exact_after"], as_of)
    if not counts[int(outgoing), _EVER]:  # not even a rounding error is left
        counts[int(outgoing)] = 0


@compiled
def _describe(known: np.void, ledger: np.void, rows: Records, now: int, window: Ints) -> None:
    """Only what was known before `now`: an event that comes late must not see its future."""
    counts, latest = known["counts"], known["latest"]
    known["at_least"] = ledger["folded_as_of"] >= now - 7 * DAY and ledger["folded"][:, _EVER].any()
    for side in range(2):
        if ledger["folded"][side, _EVER] and ledger["folded_as_of"] < now:
            latest[side] = ledger["folded_latest"]
            for horizon, rate in enumerate(_RATES):
                decay = np.exp((ledger["folded_as_of"] - now) * rate)
                counts[side, horizon] = max(ledger["folded"][side, horizon], 0) * decay
    for place in range(ledger["size"]):
        row = rows[place]
        age = now - row["known_at"]
        if age <= 0:
            continue
        side = int(row["outgoing"])
        latest[side] = max(latest[side], row["time"]) if counts[side, _EVER] else row["time"]
        for horizon, rate in enumerate(_RATES):
            counts[side, horizon] += np.exp(-age * rate)
        known["this_week"] += age <= 7 * DAY
        marks = 0
        for back in range(min(len(window), MARKED)):
            marks |= (window[len(window) - 1 - back] == row["id"]) << back
        known["marks"] |= marks


@compiled
def _count(
    ledger: np.void, rows: Records, times: Ints, outgoing: bool, since: int, now: int
) -> int:
    """Of the reports that became known in `[since, now)`."""
    count = 0
    for row in rows[: ledger["size"]]:
        count += row["outgoing"] == outgoing and since <= row["known_at"] < now
    for known_at in times[int(outgoing), : ledger["timed"][int(outgoing)]]:
        count += since <= known_at < now
    return min(count, CAP)
