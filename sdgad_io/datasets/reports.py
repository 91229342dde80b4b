"""From a source's labels to its reports: each label at the time from which it was known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdgad_core.arrays import Ints, ranges
from sdgad_core.events.batch import join, pairs
from sdgad_core.events.layout import Layout, Records
from sdgad_io.datasets.label_join import UNDATED
from sdgad_io.datasets.source import EventChunk, EventSource, enumerate_chunks

_CHUNK = 262_144


class DatedLabels(NamedTuple):
    """Every label that was given, in that order."""

    ids: Ints  # hashes
    labels: NDArray[np.float32]  # 1, 0, or NaN, which says nothing
    times: Ints  # `labeled_at`, or UNDATED

    def of_frauds(self, others: Ints) -> "DatedLabels":
        """By id. An honest label matters only where it may withdraw one of these or `others`."""
        frauds = np.append(self.ids[self.labels == 1], others)
        rows = np.flatnonzero(np.isin(self.ids, frauds) & ~np.isnan(self.labels))
        rows = rows[np.argsort(self.ids[rows], kind="stable")]
        return DatedLabels._make(column[rows] for column in self)


class FoundReports(NamedTuple):
    reports: Records  # of Layout.report, in the order in which they are due
    rows: Ints  # where each one's event is in its file


class Reported:
    """A source with these reports."""

    def __init__(self, source: EventSource, reports: Records) -> None:
        self.layout, self.reports = source.layout, reports
        self._source = source

    def __len__(self) -> int:
        return len(self._source)

    def chunks(self, size: int) -> Iterator[EventChunk]:
        return self._source.chunks(size)


def find_reports(
    source: EventSource, delay: int | None, listed: DatedLabels | None = None
) -> FoundReports:
    """Of the events' own labels, and of a list's. `source` must still have its repeats.

    A label without a time is known `delay` after its event or, without a delay, never. An honest
    one is a report only where a fraud came before it.
    """
    parts = [FoundReports(np.empty(0, source.layout.report), np.empty(0, np.int64))]
    own = np.empty(0, np.int64)
    if delay is not None:
        parts += _own_reports(source, delay)
        own = np.concatenate([part.reports["id"] for part in parts])
    if listed is not None:  # they come second, so at equal times they stand
        parts += _listed_reports(source, delay, listed.of_frauds(own))
    reports = join([part.reports for part in parts])
    order = np.lexsort((reports["labeled_at"], reports["due"]))
    order = order[_from_first_fraud(reports["id"][order], reports["fraud"][order])]
    return FoundReports(reports.take(order), np.concatenate([part.rows for part in parts])[order])


def reports_on(layout: Layout, events: Records, fraud: NDArray[np.bool_], times: Ints) -> Records:
    """`times` are the labels'. One that is dated before its event is known only after it."""
    reports = np.empty(len(events), layout.report)
    for field in ("id", "src", "dst", "time", "entities"):
        reports[field] = events[field]
    reports["fraud"], reports["labeled_at"] = fraud, times
    reports["due"] = np.maximum(times, events["time"])
    return reports


def _own_reports(source: EventSource, delay: int) -> Iterator[FoundReports]:
    """A 0 in the column says only "no chargeback", unless an earlier copy had a 1."""
    frauds = np.empty(0, np.int64)
    for _, (events, labels, rows, _) in enumerate_chunks(source, size=_CHUNK):
        payments = pairs(pairs(events["src"], events["dst"]), events["id"])
        reported = np.isin(payments, frauds) | _from_first_fraud(payments, labels == 1)
        (at,) = np.nonzero(reported & ~np.isnan(labels))
        frauds = np.union1d(frauds, payments[labels == 1])
        times = events["time"][at] + delay
        yield FoundReports(reports_on(source.layout, events[at], labels[at] == 1, times), rows[at])


def _listed_reports(
    source: EventSource, delay: int | None, listed: DatedLabels
) -> Iterator[FoundReports]:
    """A label is for every event with its id."""
    for _, (events, _, rows, _) in enumerate_chunks(source, size=_CHUNK):
        first, stop = (listed.ids.searchsorted(events["id"], side) for side in ("left", "right"))
        at, which = ranges(first, stop)
        if delay is None:
            dated = listed.times[which] != UNDATED
            at, which = at[dated], which[dated]
        times, fraud = listed.times[which], listed.labels[which] == 1
        times = np.where(times == UNDATED, events["time"][at] + (delay or 0), times)
        yield FoundReports(reports_on(source.layout, events[at], fraud, times), rows[at])


def _from_first_fraud(keys: Ints, fraud: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which rows are a fraud, or follow one that has their key."""
    (frauds,) = np.nonzero(fraud)
    if not len(frauds):
        return fraud
    known, firsts = np.unique(keys[frauds], return_index=True)
    places = known[:-1].searchsorted(keys)
    found: NDArray[np.bool_] = known[places] == keys
    return found & (frauds[firsts[places]] <= np.arange(len(keys)))
