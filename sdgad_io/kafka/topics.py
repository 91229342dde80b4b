"""The site's topics: their names, their settings, and making and finding them."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from schemas.errors import UserError
from schemas.settings import KafkaSettings
from sdgad_io.kafka.cluster import FRAME_OVERHEAD, MAX_PUBLIC_BYTES, Cluster

DEFAULT_PARTITIONS = 4

_MIB = 1 << 20


class TopicSpec(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]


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
    dead_letters: str
    frames: str
    contexts: str
    changelog: str
    sequencer_positions: str
    neighborhoods_positions: str
    scorer_positions: str

    @classmethod
    def of(cls, settings: KafkaSettings) -> "Topics":
        prefix = settings.prefix
        interactions, labels = f"{prefix}.interactions", f"{prefix}.labels"
        topics = cls(
            interactions=interactions,
            inputs=tuple(dict.fromkeys((interactions, *settings.input_topics))),
            labels=labels,
            label_inputs=tuple(dict.fromkeys((labels, *settings.label_topics))),
            alerts=settings.alerts_topic or f"{prefix}.alerts",
            scores=settings.scores_topic or f"{prefix}.scores",
            shadow_scores=settings.shadow_scores_topic or f"{prefix}.shadow-scores",
            models=settings.models_topic or f"{prefix}.models",
            dead_letters=settings.dead_letters_topic or f"{prefix}.dead-letters",
            frames=f"{prefix}.frames",
            contexts=f"{prefix}.contexts",
            changelog=f"{prefix}.neighborhoods-changelog",
            sequencer_positions=f"{prefix}.sequencer-positions",
            neighborhoods_positions=f"{prefix}.neighborhoods-positions",
            scorer_positions=f"{prefix}.scorer-positions",
        )
        names = [spec.name for spec in topics.specs(1, settings)]
        names += [*topics.inputs[1:], *topics.label_inputs[1:]]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise UserError(f"The topic {repeated[0]} is named for two purposes; each needs one.")
        return topics

    def specs(self, partitions: int, settings: KafkaSettings) -> list[TopicSpec]:
        """Every topic that is ours to create."""
        public = {"max.message.bytes": str(MAX_PUBLIC_BYTES)}
        frame = {"max.message.bytes": str(settings.max_frame_bytes + FRAME_OVERHEAD)}
        # The sequencer's lead is bounded, so only the newest frames are ever needed again.
        # No age removes them, because a scorer may wait weeks for its first model.
        transit = frame | {
            "cleanup.policy": "delete",
            "retention.bytes": str(2048 * settings.max_frame_bytes),
            "retention.ms": "-1",
            "segment.bytes": str(128 * _MIB),
        }
        # Recovery reads these from their start, and only closed segments are compacted.
        changelog = frame | {"cleanup.policy": "compact", "segment.bytes": str(128 * _MIB)}
        compacted = public | {"cleanup.policy": "compact", "segment.bytes": str(4 * _MIB)}
        return [
            TopicSpec(self.interactions, partitions, public),
            TopicSpec(self.labels, partitions, public),
            TopicSpec(self.alerts, partitions, public),
            TopicSpec(self.scores, partitions, public),
            TopicSpec(self.shadow_scores, partitions, public),
            TopicSpec(self.models, 1, compacted),
            TopicSpec(self.dead_letters, 1, public),
            TopicSpec(self.frames, partitions, transit),
            TopicSpec(self.contexts, partitions, transit),
            TopicSpec(self.changelog, partitions, changelog),
            TopicSpec(self.sequencer_positions, 1, compacted),
            TopicSpec(self.neighborhoods_positions, partitions, compacted),
            TopicSpec(self.scorer_positions, partitions, compacted),
        ]


def create_topics(cluster: Cluster, partitions: int | None) -> list[tuple[str, int, bool]]:
    """Creates what is missing. Returns each topic's name, partitions, and whether it is new."""
    topics, found = Topics.of(cluster.settings), cluster.partition_counts()
    fixed = found.get(topics.frames)
    if partitions and fixed and partitions != fixed:
        raise UserError(
            f"{topics.frames} has {fixed} partitions, not {partitions}. A site's partition count "
            "is fixed; to change it, start again under a new --prefix."
        )
    specs = topics.specs(partitions or fixed or DEFAULT_PARTITIONS, cluster.settings)
    # A replication factor of -1 is the broker's default.
    new = [
        NewTopic(s.name, s.partitions, -1, config=s.config) for s in specs if s.name not in found
    ]
    for name, outcome in (cluster.admin.create_topics(new) if new else {}).items():
        try:
            outcome.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise UserError(f"Cannot create {name}: {error.args[0].str()}") from error

    # Brokers learn of a new topic a moment after the controller does.
    deadline = time.monotonic() + cluster.settings.connect_timeout_s
    names = [spec.name for spec in specs]
    while not cluster.partition_counts().keys() >= set(names) and time.monotonic() < deadline:
        time.sleep(0.05)
    counts = require_topics(cluster, names)
    return [(name, counts[name], name not in found) for name in names]


def require_topics(cluster: Cluster, names: list[str]) -> dict[str, int]:
    """The partition counts of topics that `sdgad topics create` makes."""
    found = cluster.partition_counts()
    if missing := [name for name in names if name not in found]:
        raise UserError(f"The topic {missing[0]} does not exist. Run `sdgad topics create` first.")
    return found


def require_inputs(found: Collection[str], names: tuple[str, ...], flag: str) -> None:
    if missing := [name for name in names if name not in found]:
        raise UserError(f"The input topic {missing[0]} does not exist. Check {flag}.")


def find_shape(cluster: Cluster) -> Shape:
    """Checks that all of a worker's topics are there, and that their partitions pair up."""
    topics = Topics.of(cluster.settings)
    found = require_topics(cluster, [spec.name for spec in topics.specs(1, cluster.settings)])
    require_inputs(found, topics.inputs, "--input-topics")
    for name, partner in (
        (topics.changelog, topics.frames),
        (topics.neighborhoods_positions, topics.frames),
        (topics.scorer_positions, topics.contexts),
    ):
        if found[name] != found[partner]:
            raise UserError(
                f"{name} has {found[name]} partitions; expected {found[partner]}, like {partner}."
            )
    return Shape(found[topics.frames], found[topics.contexts])
