"""What was decided for a payment, and why, from all that is on record for its id."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from sdgad_io.archive.index import TOPIC_TABLES
from sdgad_io.archive.lookup import Evidence
from sdgad_io.kafka.records import Partition
from sdgad_io.values.hashing import Hashing, hash_entities, hash_words
from sdgad_io.values.json_records import Record
from sdgad_io.values.parsing import since_epoch
from sdgad_io.values.rows import last_four
from sdgad_schemas.errors import UserError
from sdgad_schemas.policy import ActionName

_TABLES = *TOPIC_TABLES, "scores"

Item = TypeVar("Item")
# Whether the workers have decided the record at this offset.
Decided = Callable[[Partition, int], bool]


class Verdict(Struct, kw_only=True):
    """One decision. Of an approval that left no record, there is no more to say than that."""

    decision: ActionName
    served: bool = False
    rule: str | None = None
    rules: list[str] = []
    windows: dict[str, float | None] = {}
    held_from: ActionName | None = None
    holdout: float | None = None
    score: float | None = None
    threshold: float | None = None
    flagged: bool | None = None
    reasons: list[Record] = []
    model: str | None = None
    policy: str | None = None
    stale: bool = False
    repeat: bool = False
    time: datetime | None = None  # of the copy that it is about


class Payment(Struct, kw_only=True):
    src: str
    dst: str | None
    time: datetime
    features: dict[str, float | str | None]
    entities: dict[str, str | None]  # the last four characters of each
    declined: bool | None  # as its own `--declined` field says


class Label(Struct):
    label: int
    labeled_at: datetime | None  # None in the payment's own record


class Explanation(Struct):
    """Each list has the oldest first. There are no `decisions` if none can be shown or inferred."""

    id: str
    decisions: list[Verdict]
    payments: list[Payment]
    labels: list[Label]
    not_searched: list[str]

    @property
    def standing(self) -> Verdict | None:
        """An answer that was given is the truth, whatever the stream made of a copy."""
        return max(reversed(self.decisions), key=lambda one: one.served, default=None)

    def to_json(self) -> bytes:
        """The decision that stands has its fields at the top."""
        unknown = dict.fromkeys(Verdict.__struct_fields__)
        standing = msgspec.structs.asdict(self.standing) if self.standing else unknown
        payment = self.payments[-1] if self.payments else None
        label = self.labels[-1].label if self.labels else None
        head = {"id": self.id, **standing, "payment": payment, "label": label}
        return msgspec.json.encode(head | msgspec.structs.asdict(self))


def explain(evidence: Evidence, hashing: Hashing, decided: Decided) -> Explanation:
    rows = _remembered(evidence, hashing)
    events = sorted(rows["interactions"], key=lambda row: (row["time"], row["sent_at"]))
    payments = _distinct(_payment(row, evidence.forgotten) for row in events)
    decisions = _recorded(rows)
    if not (payments or decisions):
        raise UserError(_unknown(evidence))
    # The stream keeps no record of an approval that no rule matched.
    if not decisions or (len(payments) > 1 and all(one.repeat for one in decisions)):
        first = events[0]
        searched = since_epoch(first["sent_at"]) >= evidence.complete_since
        searched &= since_epoch(first["time"]) >= evidence.alerting_from and not first["warming"]
        if searched and decided(Partition(first["topic"], first["partition"]), first["offset"]):
            decisions.insert(0, Verdict(decision="approve", time=first["time"]))
    lost = {name for one in payments for name, ending in one.entities.items() if ending is None}
    lost -= {name for one in payments for name, ending in one.entities.items() if ending}
    for one in decisions:
        one.reasons = [reason for reason in one.reasons if reason.get("field") not in lost]
    own = [Label(row["label"], None) for row in events if row["label"] is not None]
    listed = sorted(rows["labels"] + rows["reports"], key=lambda r: (r["labeled_at"], r["sent_at"]))
    labels = _distinct([*own, *(Label(row["label"], row["labeled_at"]) for row in listed)][::-1])
    return Explanation(evidence.id, decisions, payments, labels[::-1], evidence.not_searched)


def _recorded(rows: dict[str, list[Record]]) -> list[Verdict]:
    """A decision may also have an alert, a score and its payment's header, which each say less."""
    answers = [row for row in rows["interactions"] if row["answer"]]
    given = {row["answer"] for row in answers}
    sources: tuple[list[Record], ...] = (
        rows["decisions"],
        rows["alerts"],
        [row | {"served": row["decision"] in given} for row in rows["scores"]],
        [row | {"decision": row["answer"], "served": True} for row in answers],
    )
    found: list[tuple[datetime, Verdict]] = []
    for source in sources:
        fuller = [one for _, one in found]
        for row in source:
            one = msgspec.convert(row, Verdict)
            if not any(_tells_of(one, other) for other in fuller):
                found.append((row["sent_at"], one))
    return _distinct(one for _, one in sorted(found, key=lambda pair: pair[0]))


def _tells_of(brief: Verdict, full: Verdict) -> bool:
    """The stream scores a served payment for itself, so only an unserved one's must agree."""
    if brief.decision != full.decision:
        return False
    if full.served:
        return brief.served or (brief.time is None and brief.rules == full.rules)
    return not brief.served and (brief.score, brief.rules) == (full.score, full.rules)


def _remembered(evidence: Evidence, hashing: Hashing) -> dict[str, list[Record]]:
    """Without what `sdgad forget` covers, which the topics may still hold."""

    def is_forgotten(row: Record, *clocks: str) -> bool:
        nodes = hash_words([row.get("src") or ""]), hashing.payees([row.get("dst") or ""])
        since = min(row[clock] for clock in clocks)
        return any(_was_asked(evidence.forgotten, node.item(), since) for node in nodes)

    rows = evidence.rows
    kept = {table: [r for r in rows[table] if not is_forgotten(r, "sent_at")] for table in _TABLES}
    # A decision may be published after a request that covers its payment.
    named = (row for table in ("interactions", "decisions", "alerts") for row in rows[table])
    erased = evidence.erased or any(is_forgotten(row, "time", "sent_at") for row in named)
    if erased and not kept["interactions"]:
        raise UserError(f"The payment {evidence.id!r} has been erased by `sdgad forget`.")
    return kept


def _was_asked(forgotten: dict[int, int], node: int, since: datetime) -> bool:
    return node in forgotten and since_epoch(since) <= forgotten[node]


def _payment(row: Record, forgotten: dict[int, int]) -> Payment:
    def fields(*kinds: str) -> Iterator[tuple[str, Any]]:
        for column, value in row.items():
            kind, _, name = column.partition(".")
            if kind in kinds:
                yield name, value

    def ending(name: str, value: str | None) -> str | None:
        if not value or _was_asked(forgotten, hash_entities(name, [value]).item(), row["sent_at"]):
            return None
        return str(last_four(np.array([value], object))[0])

    return Payment(
        src=row["src"],
        dst=row["dst"],
        time=row["time"],
        features=dict(fields("numeric", "categorical")),
        entities={name: ending(name, value) for name, value in fields("entities")},
        declined=row["declined"],
    )


def _distinct(items: Iterable[Item]) -> list[Item]:
    """The first of equal ones."""
    found: list[Item] = []
    for item in items:
        if item not in found:
            found.append(item)
    return found


def _unknown(evidence: Evidence) -> str:
    sentences = [f"No payment with the id {evidence.id!r} was found."]
    if evidence.rows["labels"]:
        sentences.append("A label waits for it.")
    return " ".join([*sentences, *(f"Not searched: {gap}." for gap in evidence.not_searched)])
