"""The reports that follow from an archive's labels: to be published, and as the stream saw them."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdgad_core.arrays import Ints
from sdgad_core.events.batch import pairs
from sdgad_core.events.layout import NO_NODE, Layout, Records, nodes_of
from sdgad_io.archive import tables
from sdgad_io.archive.clocks import event_time_at
from sdgad_io.archive.index import TableName
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.archive.shared_ids import match_events
from sdgad_io.archive.tables import TIME, hashes, microseconds
from sdgad_io.datasets.reports import find_reports
from sdgad_io.datasets.source import ArraySource
from sdgad_io.serializers.reports import NamedReports
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.mapping import InputMapping

_VERDICT = [("label", pa.int8()), ("labeled_at", TIME), ("sent_at", TIME)]
_FRAUD, _HONEST = pc.field("label") == 1, pc.field("label") == 0
_NO_FIELDS = Layout((), (), history=1)

# These columns of a table's rows with these ids, in the order of their arrival.
Find = Callable[[TableName, Ints, list[str]], list[pa.Table]]


class Cases:
    """All that an archive has on some ids, as far as any of them was ever called a fraud."""

    def __init__(self, mapping: InputMapping, find: Find, ids: Ints, own_frauds: Ints) -> None:
        """`own_frauds` are those of the `ids` whose events have a fraud label themselves."""

        def read(table: TableName, ids: Ints, fields: list[tuple[str, pa.DataType]]) -> pa.Table:
            schema = pa.schema(fields)
            found = (part.cast(schema) for part in find(table, ids, schema.names))
            return pa.concat_tables([schema.empty_table(), *found])

        names = "id", "src", "dst", *tables.entity_columns(mapping)
        payment = [*((name, pa.string()) for name in names), ("time", TIME)]
        self._mapping, self._payment = mapping, [name for name, _ in payment]
        labels = read("labels", ids, [("id", pa.string()), *_VERDICT])
        origin = dict.fromkeys(["ours", "inherited"], pa.bool_())
        self._published = read("reports", ids, [*payment, *_VERDICT, *origin.items()])
        self._theirs = tables.from_others(self._published).drop_columns(list(origin))
        frauds = (hashes(rows.filter(_FRAUD)["id"]) for rows in (labels, self._published))
        ids = reduce(np.union1d, frauds, own_frauds)
        more = [("label", pa.int8()), ("sent_at", TIME), ("made_up", pa.bool_())]
        self._events = read("interactions", ids, [*payment, *more])
        made_up = self._events.filter(pc.field("made_up"))["id"].combine_chunks()
        self._for_one = pc.field("id").isin(made_up)
        # Whoever withdraws a fraud may name fewer of its nodes than the report of it did.
        withdrawals = self._theirs.filter(_HONEST & ~self._for_one).select(labels.column_names)
        self._labels = pa.concat_tables([labels, withdrawals])

    def unpublished(self) -> NamedReports:
        """What the topic lacks, in the order of the labels' times."""
        layout, bipartite = layout_of(self._mapping, 1), self._mapping.bipartite
        named, _ = self._reports(layout)
        # An earlier site's topic does not count, since the next rebuild may not read it.
        on_topic = self._published.filter(~pc.field("inherited"))
        published = tables.to_reports(on_topic, layout, bipartite).reports
        rows = _last_words(named.reports)
        said = _verdicts(published[_last_words(published)])
        rows = rows[~np.isin(_verdicts(named.reports[rows]), said)]
        rows = rows[np.argsort(named.reports["labeled_at"][rows], kind="stable")]
        return NamedReports._make(column[rows] for column in named)

    def as_sent(self, layout: Layout) -> tuple[Records, Ints]:
        """Each report without its duplicates, and when its label was sent, in that order."""
        # Ours stand in for any labels that Kafka had removed before this archive was begun.
        named, sent_at = self._reports(layout, self._published.filter(pc.field("ours")))
        order = np.argsort(keys := _keys(named.reports), kind="stable")
        keys, fraud = keys[order], named.reports["fraud"][order]
        repeated = (keys[1:] == keys[:-1]) & (fraud[1:] == fraud[:-1])
        rows = np.delete(np.arange(len(order)), order[1:][repeated])
        return named.reports[rows], sent_at[rows]

    def _reports(self, layout: Layout, *more: pa.Table) -> tuple[NamedReports, Ints]:
        """With the times of sending, by which they are sorted."""
        parts = *self._own(), *self._listed(), self._theirs, *more
        rows = pa.concat_tables(part.select(self._theirs.column_names) for part in parts)
        rows = _without_idle(rows).sort_by("sent_at")
        named = tables.to_reports(rows, layout, self._mapping.bipartite)
        kept = (nodes_of(named.reports) != NO_NODE).any(axis=1)  # after an erasure
        sent_at = microseconds(rows["sent_at"])[kept]
        return NamedReports._make(column[kept] for column in named), sent_at

    def _own(self) -> Iterator[pa.Table]:
        """By the rules for a file's label column."""
        if (delay := self._mapping.delay) is not None:
            events = tables.to_events(self._events, _NO_FIELDS, self._mapping.bipartite)
            source = ArraySource(_NO_FIELDS, events, tables.label_values(self._events))
            reports, rows = find_reports(source, delay)
            labeled_at = pa.array(reports["labeled_at"].copy(), TIME)
            yield self._events.take(rows).append_column("labeled_at", labeled_at)

    def _listed(self) -> Iterator[pa.Table]:
        """A label is for every payment with its id, unless we made that id up. Then it is for one.

        A payment that the archive lacks may still be known from a report.
        """
        events, labels = self._events, self._labels
        if rows := labels.filter(self._for_one):
            asked = hashes(rows["id"]), microseconds(rows["sent_at"])
            about = match_events(*asked, hashes(events["id"]), microseconds(events["sent_at"]))
            for name in self._payment[1:]:
                rows = rows.append_column(name, events[name].take(about))
            yield rows
            labels = labels.filter(~self._for_one)
        known = events, self._published.filter(_FRAUD)
        payments = pa.concat_tables(part.select(self._payment) for part in known)
        # Of a payment's repeats, the first copy is the one in the histories.
        payments = payments.group_by(self._payment[:-1]).aggregate([("time", "min")])
        payments = payments.rename_columns({"time_min": "time"})
        yield _numbered(labels).join(payments, "id", join_type="inner").sort_by("row")


def reports_seen(archive: ArchiveReader, layout: Layout) -> Records:
    """In the order in which they are due, which is never before their labels were sent.

    The trainer's own delay does not count, or its first start would make every label late.
    """

    def frauds(table: TableName) -> Ints:
        parts = (hashes(p.filter(_FRAUD)["id"]) for p in archive.scan(table, ["id", "label"]))
        return np.unique(np.concatenate([np.empty(0, np.int64), *parts]))

    def find(table: TableName, ids: Ints, columns: list[str]) -> list[pa.Table]:
        parts = archive.scan(table, columns) if len(ids) else ()
        return [part.filter(tables.among(hashes(part["id"]), ids)) for part in parts]

    mapping = archive.index.mapping
    own = np.empty(0, np.int64) if mapping.delay is None else frauds("interactions")
    if not len(ids := reduce(np.union1d, (own, frauds("labels"), frauds("reports")))):
        return np.empty(0, layout.report)
    reports, sent_at = Cases(mapping, find, ids, own).as_sent(layout)
    reports["due"] = np.maximum(reports["due"], event_time_at(archive, sent_at))
    return reports[np.lexsort((reports["labeled_at"], reports["due"]))]


def _without_idle(reports: pa.Table) -> pa.Table:
    """An honest label can only withdraw a fraud's that is dated no later."""
    first = reports.filter(_FRAUD).group_by("id").aggregate([("labeled_at", "min")])
    since = first["labeled_at_min"].take(pc.index_in(reports["id"], first["id"].combine_chunks()))
    return reports.filter(pc.greater_equal(reports["labeled_at"], since))


def _numbered(rows: pa.Table) -> pa.Table:
    return rows.append_column("row", pa.array(np.arange(len(rows))))


def _keys(reports: Records) -> Ints:
    """Equal for labels of one payment at one time, of which the last to come stands."""
    return reduce(pairs, (*nodes_of(reports).T, reports["labeled_at"]), reports["id"])


def _verdicts(reports: Records) -> Ints:
    return pairs(_keys(reports), reports["fraud"].astype(np.int64))


def _last_words(reports: Records) -> Ints:
    """The rows that no later one with the same key follows."""
    return len(reports) - 1 - np.unique(_keys(reports)[::-1], return_index=True)[1]
