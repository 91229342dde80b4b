"""Holds the topics that a cluster has against their specifications."""

from collections.abc import Iterator, Mapping, Sequence

import structlog
from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.topics.rules import TopicIssue, TopicKind, TopicSpec, judge
from sdgad_schemas.errors import UserError

# Kafka leaves out of a listing the topics that the client may not describe.
ABSENT = "does not exist, or this user may not describe it"

log = structlog.get_logger()


def examine(
    cluster: Cluster, specs: Sequence[TopicSpec], groups: Sequence[Sequence[str]]
) -> list[TopicIssue]:
    """What is amiss with those that exist. The topics of a group must be divided alike."""
    listing = cluster.admin.list_topics(timeout=cluster.settings.connect_timeout_s)
    listed = {name: topic.partitions for name, topic in listing.topics.items() if not topic.error}
    specs = [spec for spec in specs if spec.name in listed]
    findings = list(_partitions(specs, {s.name: len(listed[s.name]) for s in specs}, groups))
    # The embedded broker names no controller, and the question would wait for one.
    if listing.controller_id in listing.brokers:
        configs = _configs(cluster, specs)
    else:
        configs = {}
        log.warning("Kafka names no controller, so the topics' settings go unchecked.")
    for spec in specs:
        replicas = min(len(partition.replicas) for partition in listed[spec.name].values())
        findings += judge(spec, configs.get(spec.name, {}), replicas, len(listing.brokers))
    return findings


def enforce(findings: Sequence[TopicIssue], absences: Sequence[str] = ()) -> None:
    """Logs what is unwise, and raises all that is wrong as one error."""
    for finding in findings:
        if not finding.fatal:
            log.warning(str(finding))
    fatal = [finding for finding in findings if finding.fatal]
    sentences = [*absences, *map(str, fatal)]
    if any(finding.mend for finding in fatal):
        sentences.append("`sdgad topics create --dry-run` prints the commands that mend settings.")
    if sentences:
        raise UserError(("\n" if fatal else " ").join(sentences))


def _partitions(
    specs: Sequence[TopicSpec], counts: Mapping[str, int], groups: Sequence[Sequence[str]]
) -> Iterator[TopicIssue]:
    def has(name: str) -> str:
        return f"{counts[name]} partition{'s' * (counts[name] > 1)}"

    for group in groups:
        present = [name for name in group if name in counts]
        for name in present[1:]:
            if counts[name] != counts[present[0]]:
                expected = f"{counts[present[0]]}, like {present[0]}"
                yield TopicIssue(name, True, has(name), expected, "their partitions go in pairs")
    grouped = {name for group in groups for name in group}
    for spec in specs:
        if spec.kind is TopicKind.COMPACTED and spec.name not in grouped and counts[spec.name] > 1:
            yield TopicIssue(spec.name, False, has(spec.name), "1", "only the first is used")


def _configs(cluster: Cluster, specs: Sequence[TopicSpec]) -> dict[str, dict[str, str]]:
    """Of the topics whose settings Kafka will tell."""
    if not specs:
        return {}
    resources = [ConfigResource(ResourceType.TOPIC, spec.name) for spec in specs]
    timeout = cluster.settings.connect_timeout_s
    answers = cluster.admin.describe_configs(resources, request_timeout=timeout)
    configs, refusals = {}, {}
    for spec, resource in zip(specs, resources, strict=True):
        try:
            entries = answers[resource].result().items()
            configs[spec.name] = {key: e.value for key, e in entries if e.value is not None}
        except KafkaException as error:
            if spec.kind is not TopicKind.THEIRS:  # we ask for no right there but to read
                refusals[spec.name] = error.args[0].str()
    if refusals:
        log.warning(
            f"Cannot check the settings of {', '.join(refusals)}, which takes the right to "
            "DescribeConfigs. Going on without.",
            error=next(iter(refusals.values())),
        )
    return configs
