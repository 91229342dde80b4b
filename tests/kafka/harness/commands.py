"""Runs a command against a site in this process, which spares a second of imports each time."""

import json

from click.testing import CliRunner

from sdgad_cli.main import main
from sdgad_io.kafka.records import Partition
from tests.kafka.harness.site import wait_until


def command(site, *arguments, status=0):
    result = CliRunner().invoke(
        main, list(map(str, arguments)), env=site.environment, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def objects(site, *arguments):
    return [json.loads(line) for line in command(site, *arguments, "--json").stdout.splitlines()]


def transact(site, records, commit=True):
    """Aborted records reach the log too."""
    partitions = {Partition(record.topic, max(record.partition, 0)) for record in records}
    producer = site.cluster.producer(transactional_id=f"{site.prefix}.test")
    producer.init_transactions(60)
    producer.begin_transaction()
    for record in records:
        producer.send(record)
    assert producer.flush(60) == 0
    (producer.commit_transaction if commit else producer.abort_transaction)(60)
    # The markers are written after the producer has had its answer.
    for partition in partitions:
        settled(site, partition)


def settled(site, partition):
    cluster = site.cluster
    wait_until(
        lambda: cluster.stable_end(partition) == cluster.high_watermark(partition), "markers"
    )
