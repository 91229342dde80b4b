"""Creates the topics that a cluster lacks, or writes a script for its administrator."""

import shlex
import time
from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.topics.checks import find_issues
from sdgad_io.topics.configs import SAFE_REPLICAS, TopicIssue, TopicSpec, min_in_sync, topic_specs
from sdgad_io.topics.names import Topics
from sdgad_schemas.errors import UserError

DEFAULT_PARTITIONS = 4

_ADMINISTRATOR = "`sdgad topics create --dry-run` prints what an administrator must create."


class TopicPlan(NamedTuple):
    missing: list[TopicSpec]
    replicas: int  # of each that is missing
    existing: dict[str, int]  # their partition counts
    issues: list[TopicIssue]  # about those

    def apply(self, cluster: Cluster) -> None:
        """It never alters a topic that exists."""
        new = [
            NewTopic(spec.name, spec.partitions, self.replicas, config=self._config(spec))
            for spec in self.missing
        ]
        for name, outcome in (cluster.admin.create_topics(new) if new else {}).items():
            try:
                outcome.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    cause = error.args[0].str().rstrip(".")
                    raise UserError(f"Cannot create {name}: {cause}. {_ADMINISTRATOR}") from error

        # Brokers learn of a new topic a moment after the controller does.
        deadline = time.monotonic() + cluster.settings.connect_timeout_s
        while unseen := {spec.name for spec in self.missing} - cluster.partition_counts().keys():
            if time.monotonic() > deadline:
                raise UserError(
                    f"Kafka created {min(unseen)}, but does not list it. May this user describe it?"
                )
            time.sleep(0.05)
        # A partition is listed before its leader takes writes. Asking for an offset waits for it.
        for spec in self.missing:
            for number in range(spec.partitions):
                cluster.start(Partition(spec.name, number))

    def script(self, brokers: tuple[str, ...]) -> Iterator[str]:
        """Lines for a shell, with Kafka's own tools. Advice is commented out."""
        if not (self.missing or self.issues):
            yield "# Every topic exists, and none needs a change."
            return
        servers = ",".join(broker.rpartition("://")[2] for broker in brokers)
        connection = f'--bootstrap-server {shlex.quote(servers)} "$@"'
        yield "# Arguments to this script, such as --command-config FILE, go to each command."
        for spec in self.missing:
            settings = " ".join(f"--config {k}={v}" for k, v in self._config(spec).items())
            yield (
                f"kafka-topics.sh {connection} --create --if-not-exists --topic {spec.name} "
                f"--partitions {spec.partitions} --replication-factor {self.replicas} {settings}"
            )
        for issue in self.issues:
            yield f"# {'Required' if issue.fatal else 'Advised'}: {issue}"
            if issue.fix:
                yield (
                    f"{'' if issue.fatal else '# '}kafka-configs.sh {connection} --alter "
                    f"--entity-type topics --entity-name {issue.topic} "
                    f"--add-config {issue.fix}"
                )

    def _config(self, spec: TopicSpec) -> dict[str, str]:
        return spec.config | {"min.insync.replicas": str(min_in_sync(self.replicas))}


def plan_topics(cluster: Cluster, partitions: int | None, replicas: int | None = None) -> TopicPlan:
    """Changes nothing."""
    topics, found = Topics(cluster.settings), cluster.partition_counts()
    groups, counts = topics.copartitioned, topics.partitioning(found)
    fixed = counts.state or counts.scorers
    if partitions and fixed and partitions != fixed:
        name = next(name for group in groups for name in group if name in found)
        raise UserError(
            f"{name} has {fixed} partitions, not {partitions}. A site's partition count "
            "is fixed; to change it, start again under a new --prefix."
        )
    specs = topic_specs(cluster.settings, partitions or fixed or DEFAULT_PARTITIONS)
    paired = {name: n for group, n in zip(groups, counts, strict=True) for name in group}
    brokers = len(cluster.admin.list_topics(timeout=cluster.settings.connect_timeout_s).brokers)
    return TopicPlan(
        missing=[
            spec._replace(partitions=paired.get(spec.name) or spec.partitions)
            for spec in specs
            if spec.name not in found
        ],
        replicas=replicas or min(brokers, SAFE_REPLICAS),
        existing={spec.name: found[spec.name] for spec in specs if spec.name in found},
        issues=find_issues(cluster, specs),
    )


def create_topics(
    cluster: Cluster, partitions: int | None, replicas: int | None = None
) -> TopicPlan:
    """Creates what is missing."""
    plan = plan_topics(cluster, partitions, replicas)
    plan.apply(cluster)
    return plan
