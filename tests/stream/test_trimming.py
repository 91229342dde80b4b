"""The embedded broker deletes no records, and stands for any cluster that will not."""

from types import SimpleNamespace

from structlog.testing import capture_logs

from processors.trimming import Trimmer
from schemas.settings import KafkaSettings
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.embedded import embedded_broker
from sdgad_io.kafka.records import Partition


def test_a_broker_that_cannot_delete_is_named_once_and_stops_nothing():
    frames = Partition("sdgad.frames", 0)
    role = SimpleNamespace(sources=[frames.topic], acknowledged=lambda: {frames: 1})
    with embedded_broker(KafkaSettings()) as settings, capture_logs() as logs:
        trimmer = Trimmer([role], Cluster(settings))
        for _ in range(6):
            trimmer.trim()
    (warning,) = logs
    assert "Cannot delete consumed records from sdgad.frames" in warning["event"]
