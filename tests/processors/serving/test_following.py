"""What a replica takes in, and when."""

from types import SimpleNamespace

from confluent_kafka import KafkaError, Message

from sdgad_io.kafka.records import Partition
from sdgad_io.topics.names import Topics
from sdgad_processors.serving import following
from sdgad_processors.serving.following import Follower, News
from sdgad_schemas.settings.kafka import KafkaSettings


def test_the_changelog_is_taken_in_by_whole_checkpoints_however_large(monkeypatch):
    monkeypatch.setattr(following, "_MOST_HELD", 3)
    cluster, news = SimpleNamespace(settings=KafkaSettings()), News()
    partition = Partition(Topics(cluster.settings).changelog, 0)
    follower = Follower(cluster, {partition: 0}, b"replica", print)

    def read(*offsets, **fields):
        for offset in offsets:
            follower._read(Message(*partition, offset, b"%d" % offset, b"value", **fields), news)
        return [int(key) for key, _ in news.changes.get(0, ())], news.offsets.get(partition)

    assert read(0, 2, 3, 4, 5) == ([], None)
    assert read(7, 8) == ([0, 2, 3, 4, 5], 7)
    assert read(10, error=KafkaError(KafkaError._PARTITION_EOF)) == ([0, 2, 3, 4, 5, 7, 8], 10)
