"""The embedded broker deletes no records, and stands for any cluster that will not."""

from types import SimpleNamespace

from structlog.testing import capture_logs

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.topics.embedded_broker import embedded_broker
from sdgad_processors.runtime.trimming import Trimmer
from sdgad_schemas.settings.kafka import KafkaSettings


def test_a_broker_that_cannot_delete_is_named_once_and_stops_nothing():
    frames = Partition("sdgad.frames", 0)
    role = SimpleNamespace(sources=[frames.topic], acknowledged=lambda: {frames: 1})
    with embedded_broker(KafkaSettings()) as settings, capture_logs() as logs:
        trimmer = Trimmer([role], Cluster(settings))
        for _ in range(6):
            trimmer.trim()
    (warning,) = logs
    assert "Cannot delete consumed records from sdgad.frames" in warning["event"]
