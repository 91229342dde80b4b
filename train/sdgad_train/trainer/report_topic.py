"""Writes to `PREFIX.reports`, outside any transaction.

A duplicate is harmless, whereas a transaction that a crash left open would hold up others' reports.
"""

from confluent_kafka import KafkaError, KafkaException, Message

from sdgad_io.archive.decoding import TRAINERS_KIND
from sdgad_io.archive.store import Archive
from sdgad_io.kafka.auth.errors import requires_acl
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import plain_producer
from sdgad_io.kafka.records import KIND_HEADER, Headers, Partition, ProducerRecord
from sdgad_io.serializers.reports import NamedReports, encode_reports
from sdgad_io.topics.names import Topics
from sdgad_io.values.columns import layout_of
from sdgad_train.trainer import metrics

_HEADERS: Headers = {KIND_HEADER: TRAINERS_KIND}


class Overtaken(Exception):
    """A request to forget has come since the archive caught up, and may cover these reports."""


class ReportTopic:
    def __init__(self, cluster: Cluster, archive: Archive) -> None:
        self._cluster, self._archive, self._topics = cluster, archive, Topics(cluster.settings)
        self._producer = plain_producer(cluster)

    def publish(self, named: NamedReports) -> None:
        """Returns once the broker has them all."""
        if not len(named.reports):
            return
        index, erasures = self._archive.index, Partition(self._topics.erasures, 0)
        if str(erasures) in index.logs and self._cluster.stable_end(erasures) > index.offset(
            erasures
        ):
            raise Overtaken
        topic, failures = self._topics.reports, list[KafkaError]()

        def on_delivery(error: KafkaError | None, _: Message) -> None:
            if error is not None:
                failures.append(error)

        with requires_acl(topic=("Write", topic)):
            for id_, value in encode_reports(named, layout_of(index.mapping, history=1)):
                record = ProducerRecord(topic, value, id_.encode(), 0, _HEADERS)
                self._producer.send(record, on_delivery)
                if failures:
                    break
            while self._producer.flush(1):
                self._cluster.while_reading()
            if failures:
                raise KafkaException(failures[0])
        metrics.REPORTS.inc(len(named.reports))
