"""Every format and compression through Apache Kafka, with a Schema Registry that goes away."""

import json
from itertools import cycle

from sdgad_io.kafka.records import ProducerRecord
from tests.io.serializers.producers import avro_record, avro_writer, change, frame, writers
from tests.io.serializers.stand_in import StandIn
from tests.kafka.harness.site import one_message, wait_until

CODECS = ("gzip", "snappy", "lz4", "zstd")
EACH = 150  # events for each codec, before the outage and again in it


def test_every_format_scores_as_the_file_does_and_an_outage_only_pauses(site, payments):
    events = [json.loads(record) for record in payments.records[: 2 * len(CODECS) * EACH]]
    events = [event | {"amount": float(event["amount"])} for event in events]
    before, during = events[: len(events) // 2], events[len(events) // 2 :]
    (topic,) = site.add_inputs(1)

    def send(some, formats):
        values = [write(event) for event, write in zip(some, cycle(formats.values()))]
        for n, codec in enumerate(CODECS):
            producer = site.cluster.producer(compression_type=codec, linger_ms=100)
            for value in values[n * EACH : (n + 1) * EACH]:
                producer.send(ProducerRecord(topic, value, None, 0))
            assert producer.flush(60) == 0

    with StandIn(login="ann:hunter2") as registry:
        site.environment |= {
            "SDGAD_SCHEMA_REGISTRY_URL": registry.url,
            "SDGAD_SCHEMA_REGISTRY_USERNAME": "ann",
            "SDGAD_SCHEMA_REGISTRY_PASSWORD": "hunter2",
        }
        worker = site.worker("--model", payments.model)
        trainer = site.trainer("--min-positives", 9999)

        def archived(table):
            return trainer.metric("sdgad_trainer_archive_rows", table=table)

        send(before, writers(registry))
        site.send(topic, [change(before[0], "u"), change(None, "d"), None, frame(999)])
        site.scores.wait_for(len(before))
        wait_until(lambda: worker.metric("sdgad_dead_letters_total"), "the unknown id")
        rejected = "sdgad_trainer_rejected_total"
        wait_until(lambda: trainer.metric(rejected, reason="unknown_schema"), "the archive")

        registry.stop()
        send(during, writers(registry))  # under new ids
        verdict = avro_writer(registry, avro_record("Verdict", id="string", label="boolean"))
        site.send(site.topics.labels, [verdict({"id": events[0]["id"], "label": True})])
        wait_until(lambda: worker.metric("sdgad_sequencer_paused"), "the pause")
        wait_until(lambda: "Connection refused" in trainer.states["trainer"], "the trainer's")
        assert worker.metric("sdgad_events_sequenced_total") < len(events)

        registry.start()
        wait_until(lambda: archived("labels") == 1, "the label")
        wait_until(lambda: archived("interactions") == len(events), "the rest of the archive")
        for reason in ("update", "delete", "tombstone"):
            assert worker.metric("sdgad_records_skipped_total", reason=reason) == 1
            assert trainer.metric(rejected, reason=reason) == 1
        assert trainer.terminate() == 0
        site.assert_equals({event["id"]: payments.expected[event["id"]] for event in events})
        assert site.committed(site.topics.dead_letters) == [frame(999)]
        assert "hunter2" not in worker.log + trainer.log

        site.send(topic, [frame(1)])
        flags = ("--schema-registry-password", "wrong", "--connect-timeout-s", 2)
        assert "HTTP 401" in one_message(site.train_once(*flags, check=False))
