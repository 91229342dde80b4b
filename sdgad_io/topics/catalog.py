"""The site's topics: their names, their settings, and who needs which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sdgad_io.kafka.cluster import FRAME_OVERHEAD, MAX_PUBLIC_BYTES, Cluster
from sdgad_io.topics.checks import ABSENT, enforce, examine
from sdgad_io.topics.plan import Plan
from sdgad_io.topics.rules import SAFE_REPLICAS, TopicKind, TopicSpec
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.kafka import KafkaSettings

_MIB = 1 << 20
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS

DEFAULT_PARTITIONS = 4
# How long the changelog remembers a deletion. A disk that is older may have missed one.
TOMBSTONES_KEPT_MS = 7 * _DAY_MS


class Shape(NamedTuple):
    """Q and R: how many ways the state and the scoring are divided."""

    state: int
    scorers: int


@dataclass(frozen=True)
class Topics:
    interactions: str
    inputs: tuple[str, ...]  # `interactions`, and the user's own topics, which are only read
    labels: str
    label_inputs: tuple[str, ...]  # likewise
    alerts: str
    scores: str
    shadow_scores: str
    models: str
    rings: str
    dead_letters: str
    frames: str
    contexts: str
    changelog: str
    sequencer_positions: str
    neighborhoods_positions: str
    scorer_positions: str
    resubmissions: str
    settings: str
    erasures: str

    @classmethod
    def of(cls, settings: KafkaSettings) -> "Topics":
        prefix = settings.prefix
        interactions, labels = f"{prefix}.interactions", f"{prefix}.labels"
        topics = cls(
            interactions=interactions,
            inputs=tuple(dict.fromkeys((interactions, *(settings.input_topics or ())))),
            labels=labels,
            label_inputs=tuple(dict.fromkeys((labels, *(settings.label_topics or ())))),
            alerts=settings.alerts_topic or f"{prefix}.alerts",
            scores=settings.scores_topic or f"{prefix}.scores",
            shadow_scores=settings.shadow_scores_topic or f"{prefix}.shadow-scores",
            models=settings.models_topic or f"{prefix}.models",
            rings=settings.rings_topic or f"{prefix}.rings",
            dead_letters=settings.dead_letters_topic or f"{prefix}.dead-letters",
            frames=f"{prefix}.frames",
            contexts=f"{prefix}.contexts",
            changelog=f"{prefix}.neighborhoods-changelog",
            sequencer_positions=f"{prefix}.sequencer-positions",
            neighborhoods_positions=f"{prefix}.neighborhoods-positions",
            scorer_positions=f"{prefix}.scorer-positions",
            resubmissions=f"{prefix}.resubmissions",
            settings=f"{prefix}.settings",
            erasures=f"{prefix}.erasures",
        )
        names = [spec.name for spec in topics.specs(1, settings)]
        names += [*topics.inputs[1:], *topics.label_inputs[1:]]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"The topic {repeated[0]} is named for two purposes; each needs one.")
        return topics

    @property
    def groups(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The topics that have Q partitions, and those that have R."""
        return (
            (self.frames, self.changelog, self.neighborhoods_positions),
            (self.contexts, self.scorer_positions),
        )

    def shape(self, counts: Mapping[str, int]) -> Shape:
        """0 where none of a group's topics is among `counts`."""
        return Shape(*(next((counts[n] for n in group if n in counts), 0) for group in self.groups))

    def used_by(self, role: str) -> set[str]:
        return {self.sequencer_positions} | {
            "sequencer": {
                *self.inputs,
                self.settings,
                self.erasures,
                self.dead_letters,
                self.models,
                self.frames,
                self.neighborhoods_positions,
                self.scorer_positions,
            },
            "neighborhoods": {
                self.frames,
                self.contexts,
                self.changelog,
                self.neighborhoods_positions,
            },
            "scorer": {
                self.settings,
                self.contexts,
                self.scorer_positions,
                self.models,
                self.alerts,
                self.scores,
                self.shadow_scores,
            },
            "trainer": {
                *self.inputs,
                *self.label_inputs,
                self.settings,
                self.alerts,
                self.dead_letters,
                self.models,
            },
            "rings": {*self.inputs, self.settings, self.rings},
        }[role]

    def specs(self, partitions: int, settings: KafkaSettings) -> list[TopicSpec]:
        """Every topic that is ours to create."""
        public = {"cleanup.policy": "delete", "max.message.bytes": str(MAX_PUBLIC_BYTES)}
        frame = public | {
            "max.message.bytes": str(settings.max_frame_bytes + FRAME_OVERHEAD),
            "segment.bytes": str(128 * _MIB),
        }
        # Workers delete what they have consumed, which leaves the disks a segment at a time.
        # No age removes the rest, because a scorer may wait weeks for its first model.
        transit = frame | {
            "retention.bytes": str(2048 * settings.max_frame_bytes),
            "retention.ms": "-1",
            "segment.ms": str(_HOUR_MS),
        }
        lasting = public | {"retention.ms": "-1", "retention.bytes": "-1"}
        # Recovery reads these from their start, and only closed segments are compacted.
        compacted = public | {"cleanup.policy": "compact", "segment.bytes": str(4 * _MIB)}
        # Even where little is written, an erased account's records leave the brokers in days.
        erasing = {
            "cleanup.policy": "compact",
            "segment.ms": str(_DAY_MS),
            "max.compaction.lag.ms": str(7 * _DAY_MS),
        }
        changelog = frame | erasing | {"delete.retention.ms": str(TOMBSTONES_KEPT_MS)}
        return [
            TopicSpec(self.interactions, partitions, public, TopicKind.INPUT),
            TopicSpec(self.labels, partitions, public, TopicKind.INPUT),
            TopicSpec(self.alerts, partitions, public, TopicKind.OUTPUT),
            TopicSpec(self.scores, partitions, public, TopicKind.OUTPUT),
            TopicSpec(self.shadow_scores, partitions, public, TopicKind.OUTPUT),
            TopicSpec(self.models, 1, compacted, TopicKind.COMPACTED),
            TopicSpec(self.rings, 1, compacted | erasing, TopicKind.COMPACTED),
            TopicSpec(self.dead_letters, 1, public, TopicKind.DEAD_LETTERS),
            TopicSpec(self.frames, partitions, transit, TopicKind.TRANSIT),
            TopicSpec(self.contexts, partitions, transit, TopicKind.TRANSIT),
            TopicSpec(self.changelog, partitions, changelog, TopicKind.CHANGELOG),
            TopicSpec(self.sequencer_positions, 1, compacted, TopicKind.COMPACTED),
            TopicSpec(self.neighborhoods_positions, partitions, compacted, TopicKind.COMPACTED),
            TopicSpec(self.scorer_positions, partitions, compacted, TopicKind.COMPACTED),
            TopicSpec(self.resubmissions, 1, compacted, TopicKind.COMPACTED),
            TopicSpec(self.settings, 1, compacted, TopicKind.COMPACTED),
            TopicSpec(self.erasures, 1, lasting, TopicKind.ERASURES),
        ]


def plan_topics(cluster: Cluster, partitions: int | None, replicas: int | None = None) -> Plan:
    """Changes nothing."""
    topics, found = Topics.of(cluster.settings), cluster.partition_counts()
    shape = topics.shape(found)
    fixed = shape.state or shape.scorers
    if partitions and fixed and partitions != fixed:
        name = next(name for group in topics.groups for name in group if name in found)
        raise UserError(
            f"{name} has {fixed} partitions, not {partitions}. A site's partition count "
            "is fixed; to change it, start again under a new --prefix."
        )
    specs = topics.specs(partitions or fixed or DEFAULT_PARTITIONS, cluster.settings)
    paired = {name: n for group, n in zip(topics.groups, shape, strict=True) for name in group}
    brokers = len(cluster.admin.list_topics(timeout=cluster.settings.connect_timeout_s).brokers)
    return Plan(
        missing=[
            spec._replace(partitions=paired.get(spec.name) or spec.partitions)
            for spec in specs
            if spec.name not in found
        ],
        replicas=replicas or min(brokers, SAFE_REPLICAS),
        existing={spec.name: found[spec.name] for spec in specs if spec.name in found},
        findings=examine(cluster, specs, topics.groups),
    )


def create_topics(cluster: Cluster, partitions: int | None, replicas: int | None = None) -> Plan:
    """Creates what is missing."""
    plan = plan_topics(cluster, partitions, replicas)
    plan.carry_out(cluster)
    return plan


def require_topics(cluster: Cluster, names: list[str]) -> dict[str, int]:
    """The partition counts of topics that `sdgad topics create` makes."""
    found = cluster.partition_counts()
    enforce([], _absent_ours(found, names))
    return found


def require_inputs(found: Collection[str], names: Sequence[str], flag: str) -> None:
    enforce([], _absent_theirs(found, names, flag))


def check_topics(cluster: Cluster, names: Collection[str]) -> dict[str, int]:
    """Their partition counts, if they are all there and fit for their jobs."""
    topics, found = Topics.of(cluster.settings), cluster.partition_counts()
    specs = [spec for spec in topics.specs(1, cluster.settings) if spec.name in names]
    absences = _absent_ours(found, [spec.name for spec in specs])
    for flag, inputs in ("--input-topics", topics.inputs), ("--label-topics", topics.label_inputs):
        theirs = [name for name in inputs[1:] if name in names]
        absences += _absent_theirs(found, theirs, flag)
        specs += [
            TopicSpec(name, 1, {"cleanup.policy": "delete"}, TopicKind.THEIRS) for name in theirs
        ]
    enforce(examine(cluster, specs, topics.groups), absences)
    return {name: found[name] for name in names}


def find_shape(
    cluster: Cluster, role: str | None = None, emit_scores: bool = True, pinned: bool = False
) -> Shape:
    """Checks the topics that a worker uses, and no others. A `pinned` one was given --model.

    Q is 0 for a scorer alone, which uses no topic that has Q partitions.
    """
    topics = Topics.of(cluster.settings)
    roles = [role] if role else ["sequencer", "neighborhoods", "scorer"]
    names = {name for one in roles for name in topics.used_by(one)}
    if not emit_scores:
        names.discard(topics.scores)
    if pinned:
        names.discard(topics.shadow_scores)
    if pinned and role == "scorer":
        names.discard(topics.models)
    return topics.shape(check_topics(cluster, names))


def _absent_ours(found: Collection[str], names: Sequence[str]) -> list[str]:
    missing = [name for name in names if name not in found]
    if not missing:
        return []
    subject = "The topic" if len(missing) == 1 else "Each of the topics"
    return [f"{subject} {', '.join(missing)} {ABSENT}. Run `sdgad topics create`, or see the ACLs."]


def _absent_theirs(found: Collection[str], names: Sequence[str], flag: str) -> list[str]:
    missing = [name for name in names if name not in found]
    return [f"The input topic {name} {ABSENT}. Check {flag}." for name in missing]
