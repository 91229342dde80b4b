"""What each kind of topic must be like, and what it had better be like."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

SAFE_REPLICAS = 3

# Under every broker's default. Bundles' chunks and the sequencer's positions come near it.
_USUAL_BYTES = 1_000_000
# A broker applies its limit to a whole batch, and our producers fill one to 400,000 bytes.
_BATCH_BYTES = 410_000
_ERASING = ("max.compaction.lag.ms", "segment.ms")


class TopicKind(Enum):
    THEIRS = auto()  # a user's input, which is only read
    INPUT = auto()
    OUTPUT = auto()
    DEAD_LETTERS = auto()
    TRANSIT = auto()
    CHANGELOG = auto()
    COMPACTED = auto()
    ERASURES = auto()


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]
    kind: TopicKind


class TopicIssue(NamedTuple):
    """A fatal one would lose data or stop the stream. Any other is merely unwise."""

    topic: str
    fatal: bool
    found: str
    expected: str
    why: str
    mend: str | None = None  # a setting, as KEY=VALUE

    def __str__(self) -> str:
        return f"{self.topic} has {self.found}; expected {self.expected}: {self.why}."


class _Rule(NamedTuple):
    key: str
    holds: bool
    fatal: bool
    expected: str
    why: str


def fitting_in_sync(replicas: int) -> int:
    """The `min.insync.replicas` that keeps two copies where it can, yet lets a broker restart."""
    return 2 if replicas >= SAFE_REPLICAS else 1


def judge(
    spec: TopicSpec, config: Mapping[str, str], replicas: int, brokers: int
) -> Iterator[TopicIssue]:
    """A setting that `config` lacks is taken to be right: not every broker reports them all."""
    wanted = spec.config | {
        "min.insync.replicas": str(fitting_in_sync(replicas)),
        "unclean.leader.election.enable": "false",
    }
    found, ours = wanted | dict(config), spec.kind is not TopicKind.THEIRS
    rules = [_policy(spec, found["cleanup.policy"])]
    if ours:
        rules += [_size(spec, int(found["max.message.bytes"])), *_durability(found, replicas)]
    if spec.kind is TopicKind.TRANSIT:
        rules += _retention(found, wanted)
    if spec.kind is TopicKind.ERASURES:
        rules += _for_ever(found)
    if spec.kind is TopicKind.CHANGELOG:
        rules.append(_tombstones(found, wanted))
    rules += [_promptly(key, found, wanted) for key in _ERASING if key in spec.config]
    for key, holds, fatal, expected, why in rules:
        if not holds:
            mend = f"{key}={wanted[key]}" if ours else None
            yield TopicIssue(spec.name, fatal, f"{key}={found[key]}", expected, why, mend)
    if ours and replicas < (enough := min(brokers, SAFE_REPLICAS)):
        why = "it survives the loss of fewer brokers than it could"
        yield TopicIssue(spec.name, False, f"a replication factor of {replicas}", str(enough), why)


def _policy(spec: TopicSpec, found: str) -> _Rule:
    policies, wanted = {word.strip() for word in found.split(",")}, spec.config["cleanup.policy"]
    if wanted == "compact":
        why = "anything else deletes records that are still needed, or keeps them all"
        return _Rule("cleanup.policy", policies == {wanted}, True, wanted, why)
    keyless = spec.kind in (TopicKind.TRANSIT, TopicKind.DEAD_LETTERS, TopicKind.ERASURES)
    why = (
        "its records have no keys, so a compacted topic refuses them"
        if keyless
        else "compaction can remove a record before it is read"
    )
    return _Rule("cleanup.policy", "compact" not in policies, keyless, wanted, why)


def _size(spec: TopicSpec, found: int) -> _Rule:
    fatal, why = True, "a record that does not fit stops the stream"
    least = int(spec.config["max.message.bytes"])
    match spec.kind:
        case TopicKind.INPUT:
            least, fatal, why = _USUAL_BYTES, False, "it refuses records that could be read"
        case TopicKind.OUTPUT | TopicKind.ERASURES:
            least = _BATCH_BYTES
        case TopicKind.COMPACTED:
            least = _USUAL_BYTES
        case TopicKind.DEAD_LETTERS:  # a broker's default is short by no more than the headers
            fatal = found < _USUAL_BYTES
            why = "a bad record that does not fit stops the stream until the limit is raised"
        case TopicKind.TRANSIT:
            why = "a frame of --max-frame-bytes that does not fit stops the stream"
    return _Rule("max.message.bytes", found >= least, fatal, f"at least {least}", why)


def _durability(found: Mapping[str, str], replicas: int) -> Iterator[_Rule]:
    key, fitting = "min.insync.replicas", fitting_in_sync(replicas)
    in_sync, expected = int(found[key]), f"{fitting}, with a replication factor of {replicas}"
    yield _Rule(key, in_sync >= fitting, False, expected, "a commit can rest on one broker")
    spare = in_sync < replicas or in_sync == 1
    yield _Rule(key, spare, False, expected, "writes stop while any replica is away")
    key, why = "unclean.leader.election.enable", "an election can undo commits"
    yield _Rule(key, found[key] != "true" or replicas == 1, False, "false", why)


def _retention(found: Mapping[str, str], wanted: Mapping[str, str]) -> Iterator[_Rule]:
    timeless, size = int(found["retention.ms"]) < 0, int(found["retention.bytes"])
    why = "a role that is away for that long loses batches"
    yield _Rule("retention.ms", timeless, False, "-1", why)
    key = "retention.bytes"
    if size < 0:
        yield _Rule(key, not timeless, False, wanted[key], "nothing limits the topic's size")
    else:
        why = "batches can be removed while they wait for a role"
        yield _Rule(key, size >= int(wanted[key]), False, f"at least {wanted[key]}", why)


def _tombstones(found: Mapping[str, str], wanted: Mapping[str, str]) -> _Rule:
    key, why = "delete.retention.ms", "an erased account could come back from a worker's old disk"
    return _Rule(key, int(found[key]) >= int(wanted[key]), True, f"at least {wanted[key]}", why)


def _promptly(key: str, found: Mapping[str, str], wanted: Mapping[str, str]) -> _Rule:
    why = "an erased account's records stay on the brokers for longer"
    return _Rule(key, int(found[key]) <= int(wanted[key]), False, f"at most {wanted[key]}", why)


def _for_ever(found: Mapping[str, str]) -> Iterator[_Rule]:
    why = "a rebuild would bring back the accounts whose requests had been removed"
    for key in ("retention.ms", "retention.bytes"):
        yield _Rule(key, int(found[key]) < 0, True, "-1", why)
