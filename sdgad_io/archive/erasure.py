"""Carries out `sdgad forget` in an archive, and keeps out what it erased.

A request covers the account's events that were sent before it. Both the requests and the events'
ids are kept as hashes, for good, and are durable before any row goes: so a crash only delays it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from sdgad_core.events.batch import pairs
from sdgad_core.events.repeats import Flags, Ints
from sdgad_io.archive.index import NAMES, Name
from sdgad_io.archive.shared_ids import owners
from sdgad_io.archive.store import Archive
from sdgad_io.archive.tables import TIME, hashes, microseconds, payees
from sdgad_io.kafka.records import Stored
from sdgad_io.site import control_records
from sdgad_io.values.hashing import Account, Hashing

_ORIGIN = [("offset", pa.int64()), ("sent_at", TIME)]
_REQUESTS = pa.schema([("node", pa.int64()), ("log", pa.string()), *_ORIGIN])
_ERASED = pa.schema([("event", pa.int64()), ("time", TIME), *_ORIGIN])
_JUDGED_BY = {
    "interactions": ["id", "src", "dst", "time", "log", "offset", "sent_at"],
    "labels": ["id", "sent_at"],
    "alerts": ["id", "time"],
}

log = structlog.get_logger()


def requests_in(records: Sequence[Stored], kinds: Mapping[int, bytes], bipartite: bool) -> pa.Table:
    """Their nodes and offsets. `kinds` has the records' kind headers, by offset."""
    asked = [
        (node, record.offset)
        for record in (records if kinds else ())
        if not record.value
        and isinstance(account := control_records.requested(kinds.get(record.offset, b"")), Account)
        for node in set(Hashing.of(bipartite).nodes(account))
    ]
    nodes, offsets = np.array(asked, np.int64).reshape(-1, 2).T
    return pa.table({"node": nodes, "offset": offsets})


class Erasures:
    """An archive has one at a time."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self.inherited: list[str] = []  # the logs that are an earlier site's
        self._requests = pa.concat_tables([_REQUESTS.empty_table(), *archive.scan("requests")])
        self._erased = pa.concat_tables([_ERASED.empty_table(), *archive.scan("erased")])

    def __len__(self) -> int:
        """The requests so far."""
        return len(self._requests)

    def latest(self) -> dict[int, int]:
        """When each node was last asked to be forgotten."""
        requests = self._requests.sort_by("sent_at")
        times = microseconds(requests["sent_at"]).tolist()
        return dict(zip(requests["node"].to_pylist(), times, strict=True))

    def note(self, parts: Sequence[pa.Table]) -> None:
        """Takes requests, with their origins. One that is read again changes nothing."""
        if not any(parts):
            return
        asked = pa.concat_tables(part.select(_REQUESTS.names) for part in parts)
        if new := asked.join(self._requests, ["node", "log", "offset"], join_type="left anti"):
            self._archive.append("requests", [new], {})
            self._requests = pa.concat_tables([self._requests, new])

    def screen(self, table: Name, rows: pa.Table) -> pa.Table:
        """Those that may be archived."""
        return rows.filter(~self._condemn(table, rows)) if self._requests else rows

    def carry_out(self) -> None:
        """One pass serves every new request, and rewrites only the files that they touch."""
        archive = self._archive
        if archive.index.carried_out == len(self._requests) + len(self._erased):
            return
        removed = dict.fromkeys(NAMES, 0)
        for table in NAMES:
            for segment in archive.segments(table):
                doomed = self._condemn(table, archive.read(segment, _JUDGED_BY[table]))
                if doomed.any():
                    archive.rewrite(segment, archive.read(segment).filter(~doomed))
                    removed[table] += int(doomed.sum())
        archive.commit(carried_out=len(self._requests) + len(self._erased))
        log.info("erased", **removed)

    def _condemn(self, table: Name, rows: pa.Table) -> Flags:
        return self._condemn_events(rows) if table == "interactions" else self._orphans(table, rows)

    def _condemn_events(self, rows: pa.Table) -> Flags:
        """Remembers those that must go."""
        nodes = np.append(hashes(rows["src"]), payees(rows, self._archive.index.mapping.bipartite))
        doomed = np.zeros(len(rows), bool)
        if not len(ends := np.flatnonzero(np.isin(nodes, self._requests["node"].to_numpy()))):
            return doomed
        named = ends % len(rows)
        events = rows.take(named)
        events = events.append_column("event", pa.array(hashes(events["id"])))
        # An event that is read again goes again, whatever its producer's clock said.
        known = np.isin(_keys(events), _keys(self._erased))
        gone = known | self._precede(events, nodes[ends])
        doomed[named[gone]] = True
        if new := events.filter(gone & ~known).select(_ERASED.names):
            self._archive.append("erased", [new], {})
            self._erased = pa.concat_tables([self._erased, new])
        return doomed

    def _precede(self, events: pa.Table, nodes: Ints) -> Flags:
        """By offset within a request's own partition, and by Kafka's timestamps in the others.

        An earlier site's request also goes by event time, since a rebuild may send history anew.
        """
        origins = {name: events[name] for name in ("log", "offset", "sent_at", "time")}
        met = pa.table({"row": np.arange(len(events)), "node": nodes, **origins}).join(
            self._requests, "node", join_type="inner", right_suffix="_asked"
        )
        earlier = pc.if_else(
            pc.equal(met["log"], met["log_asked"]),
            pc.less(met["offset"], met["offset_asked"]),
            pc.less_equal(met["sent_at"], met["sent_at_asked"]),
        )
        inherited = pc.is_in(met["log_asked"], pa.array(self.inherited, pa.string()))
        earlier = pc.or_(earlier, pc.and_(inherited, pc.less(met["time"], met["sent_at_asked"])))
        return np.isin(np.arange(len(events)), met["row"].filter(earlier).to_numpy())

    def _orphans(self, table: Name, rows: pa.Table) -> Flags:
        """The labels or alerts of erased events. An event that stays may have the same id."""
        ids, erased = hashes(rows["id"]), self._erased["event"].to_numpy()
        doomed = np.isin(ids, erased)
        if doomed.any():
            clock, words = _JUDGED_BY[table][1], rows["id"].filter(doomed).combine_chunks()
            event_ids, event_times = [erased], [microseconds(self._erased[clock])]
            for events in self._archive.scan("interactions", ["id", clock]):
                staying = events.filter(pc.is_in(events["id"], words))
                event_ids.append(hashes(staying["id"]))
                event_times.append(microseconds(staying[clock]))
            times = microseconds(rows[clock])[doomed]
            about = owners(ids[doomed], times, *map(np.concatenate, (event_ids, event_times)))
            doomed[doomed.copy()] = about < len(erased)
        return doomed


def _keys(events: pa.Table) -> Ints:
    return pairs(events["event"].to_numpy(), events["offset"].to_numpy())
