"""What a cluster lacks, to be carried out by us or by its administrator."""

import shlex
import time
from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.topics.rules import TopicIssue, TopicSpec, fitting_in_sync
from sdgad_schemas.errors import UserError

_ADMINISTRATOR = "`sdgad topics create --dry-run` prints what an administrator must create."


class Plan(NamedTuple):
    missing: list[TopicSpec]
    replicas: int  # of each that is missing
    existing: dict[str, int]  # their partition counts
    findings: list[TopicIssue]  # about those

    def carry_out(self, cluster: Cluster) -> None:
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
        if not (self.missing or self.findings):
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
        for finding in self.findings:
            yield f"# {'Required' if finding.fatal else 'Advised'}: {finding}"
            if finding.mend:
                yield (
                    f"{'' if finding.fatal else '# '}kafka-configs.sh {connection} --alter "
                    f"--entity-type topics --entity-name {finding.topic} "
                    f"--add-config {finding.mend}"
                )

    def _config(self, spec: TopicSpec) -> dict[str, str]:
        return spec.config | {"min.insync.replicas": str(fitting_in_sync(self.replicas))}
