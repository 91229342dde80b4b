"""What the live models, the rules and `serve` made of each archived payment."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sdgad_core.arrays import Floats, Ints
from sdgad_core.decision import NO_RULE, Action
from sdgad_core.events.batch import pairs
from sdgad_core.events.layout import DAY
from sdgad_core.events.repeats import NONE
from sdgad_io.archive import tables
from sdgad_io.archive.index import DECISION_TABLES
from sdgad_io.archive.reader import ArchiveReader
from sdgad_io.archive.shared_ids import match_events
from sdgad_io.datasets.source import EventSource, enumerate_chunks
from sdgad_schemas.policy import ACTIONS

_CHUNK = 65_536
_READ = ["id", "time", "sent_at", "decision", "served", "rule", "rules", "held_from", "holdout"]
_READ += ["src", "flagged", "score", "model"]


class Flags(NamedTuple):
    """The payments that a live model flagged, whatever was decided. Each has its first score."""

    positions: NDArray[np.intp] = np.empty(0, np.intp)  # [F]: ascending and distinct
    scores: Floats = np.empty(0)  # [F], NaN where unknown
    models: NDArray[np.str_] = np.empty(0, str)  # [F]: versions, empty where unknown


class Ruled(NamedTuple):
    """The payments that a rule or the fallback had a part in, each with its last decision.

    An answer of `serve` stands over any of the stream's.
    """

    positions: NDArray[np.intp] = np.empty(0, np.intp)  # [D]: ascending and distinct
    actions: Ints = np.empty(0, np.int64)  # [D] of Action
    rule: Ints = np.empty(0, np.int64)  # [D]: a number for the one that decided, or NO_RULE
    matched: Ints = np.empty(0, np.int64)  # [D]: a number, equal where the same rules matched
    holdout: Floats = np.empty(0)  # [D]: its chance, if it was spared a decline; otherwise NaN
    draws: Ints = np.empty(0, np.int64)  # [D]: equal for one payer and day, which are drawn as one


class Verdicts(NamedTuple):
    flags: Flags
    ruled: Ruled
    declined: NDArray[np.float32]  # [N]: 1 if `serve` declined it, 0 if it approved it, or NaN


class _Said(NamedTuple):
    """A decision, from the row of an alert, of a decision or of a payment that `serve` sent."""

    ids: Ints
    times: Ints
    sent_at: Ints
    actions: Ints

    @classmethod
    def of(cls, rows: pa.Table) -> "_Said":
        actions = tables.values(pc.index_in(rows["decision"], pa.array(ACTIONS))).astype(np.int64)
        times = (tables.microseconds(rows[name]) for name in ("time", "sent_at"))
        return cls._make((tables.hashes(rows["id"]), *times, actions))

    @classmethod
    def join(cls, parts: Iterable["_Said"]) -> "_Said":
        nothing = [np.empty(0, np.int64)] * len(cls._fields)
        return cls._make(map(np.concatenate, zip(nothing, *parts, strict=True)))


def read_verdicts(archive: ArchiveReader, payments: EventSource) -> Verdicts:
    """A record that was published twice counts once, since each payment takes only one."""
    parts = [part for table in DECISION_TABLES for part in archive.scan(table, _READ)]
    recorded, answers = _Said.join(map(_Said.of, parts)), _Said.join(_answers(archive))
    said, count = _Said.join([recorded, answers]), len(recorded.ids)
    positions, on_payment = _locate(payments, said), np.arange(len(said.ids)) >= count
    flags, ruled, served = Flags(), Ruled(), on_payment.copy()
    if parts:
        table = pa.concat_tables(parts)
        flags, ruled = _flags(table, recorded, positions), _ruled(table, recorded, positions)
        served[:count] = tables.values(table["served"])

    # The payments' own rows have every answer, so where there is one it knows the last.
    order = np.lexsort((said.sent_at, on_payment))[::-1]
    at, last = _firsts(positions, order[served[order]])
    # The stream's decisions prove nothing, and a challenge or a review may end either way.
    declined = np.full(len(payments), np.nan, np.float32)
    declined[at[said.actions[last] == Action.DECLINE]] = 1
    declined[at[said.actions[last] == Action.APPROVE]] = 0
    return Verdicts(flags, ruled, declined)


def _answers(archive: ArchiveReader) -> Iterator[_Said]:
    for segment in archive.segments("interactions"):
        if (answers := archive.read(segment, ["answer"])["answer"]).null_count < segment.rows:
            rows = archive.read(segment, ["id", "time", "sent_at"])
            yield _Said.of(rows.append_column("decision", answers).drop_null())


def _locate(payments: EventSource, said: _Said) -> Ints:
    """The position of the payment that each is about, or `NONE`."""
    if not len(wanted := np.unique(said.ids)):
        return np.empty(0, np.int64)
    parts = []
    for start, chunk in enumerate_chunks(payments, size=_CHUNK):
        at = np.flatnonzero(tables.among(chunk.events["id"], wanted))
        parts.append((start + at, chunk.events["id"][at], chunk.events["time"][at]))
    positions, ids, times = map(np.concatenate, zip(*parts, strict=True))
    about = match_events(said.ids, said.times, ids, times)
    about[about != NONE] = positions[about[about != NONE]]
    return about


def _firsts(positions: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The payments that these rows are about, and the first of the rows about each."""
    rows = rows[positions[rows] != NONE]
    found, first = np.unique(positions[rows], return_index=True)
    return found, rows[first]


def _flags(table: pa.Table, said: _Said, positions: Ints) -> Flags:
    order = np.argsort(said.times, kind="stable")
    at, rows = _firsts(positions, order[tables.values(table["flagged"])[order]])
    scores, models = (tables.values(table[name].take(rows)) for name in ("score", "model"))
    return Flags(at, scores, models.astype(str))


def _ruled(table: pa.Table, said: _Said, positions: Ints) -> Ruled:
    matched = tables.values(pc.list_value_length(table["rules"])) > 0
    wanted = matched | ~tables.values(table["flagged"])
    # Only a decision knows of a holdout. It comes after the alerts, so it wins a tie.
    order = np.lexsort((said.times, tables.values(table["served"])))[::-1]
    at, rows = _firsts(positions, order)
    at, rows = at[wanted[rows]], rows[wanted[rows]]
    table = table.take(rows)
    spared = tables.values(table["held_from"]) == "decline"
    return Ruled(
        at,
        said.actions[rows],
        _numbered(table["rule"]),
        _numbered(pc.binary_join(table["rules"], "\n")),
        np.where(spared, tables.values(table["holdout"]), np.nan),
        pairs(tables.hashes(table["src"]), said.times[rows] // DAY),
    )


def _numbered(words: pa.ChunkedArray) -> Ints:
    numbers = pc.index_in(words, pc.unique(words), skip_nulls=True)
    return tables.values(pc.fill_null(numbers, NO_RULE).cast(pa.int64()))
