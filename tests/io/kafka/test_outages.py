"""While Kafka does not answer, and after it is back."""

import json
import logging
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.log_filter import RepeatedLineFilter
from sdgad_io.kafka.records import Partition
from sdgad_schemas.settings.kafka import KafkaSettings

_STUCK_WORKER = """
import asyncio, signal, threading
import sdgad_processors.worker
from sdgad_cli import main
from sdgad_cli.commands import worker

class Stuck:
    def __init__(self, config):
        self.stop, self.failure = asyncio.Event(), None

    async def run(self):
        signal.raise_signal(signal.SIGTERM)
        await asyncio.to_thread(threading.Event().wait)

sdgad_processors.worker.Worker = Stuck
worker._STOP_WITHIN = 0
main.main(["worker"])
"""


def test_a_worker_that_cannot_stop_says_so_and_exits():
    command = [sys.executable, "-c", _STUCK_WORKER]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "Could not checkpoint and stop" in json.loads(done.stderr)["event"]


_LEAVES_A_THREAD = """
import ctypes, threading
import sdgad_processors.worker
from sdgad_cli.main import main
from sdgad_schemas.errors import UserError

class Refused:
    def __init__(self, config):
        libc = ctypes.CDLL(None)
        getattr(libc, "__cxa_atexit")(libc.abort, None, None)
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        raise UserError("Refused.")

sdgad_processors.worker.Worker = Refused
main(["worker"])
"""


def test_a_worker_that_leaves_a_thread_runs_no_exit_handler_of_a_library():
    """OpenSSL's frees what a client in mid-handshake uses. This one crashes every time."""
    command = [sys.executable, "-c", _LEAVES_A_THREAD]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (1, "Error: Refused.\n")


def test_a_clients_line_is_logged_once_in_half_a_minute():
    repeats = RepeatedLineFilter()

    def passes(at, line):
        return repeats.filter(logging.makeLogRecord({"created": at, "msg": line}))

    assert passes(0, "producer-1: refused after 0ms")
    assert not passes(29, "producer-2: refused after 13ms")
    assert passes(29, "producer-1: timed out")
    assert passes(31, "producer-1: refused after 0ms")


class CachingAdmin:
    """Like librdkafka's: a refusal does not make it look up the leader again."""

    def __init__(self, config):
        self.epoch = self.cached_epoch = 0

    def list_topics(self, timeout):
        self.cached_epoch = self.epoch
        return SimpleNamespace(topics={})

    def list_offsets(self, specs, **options):
        answer = Future()
        if self.cached_epoch < self.epoch:
            answer.set_exception(KafkaException(KafkaError(KafkaError.FENCED_LEADER_EPOCH)))
        else:
            answer.set_result(SimpleNamespace(offset=7))
        return dict.fromkeys(specs, answer)


def test_recovery_finds_a_partitions_end_after_its_leader_has_changed(monkeypatch):
    monkeypatch.setattr("sdgad_io.kafka.cluster.AdminClient", CachingAdmin)
    cluster = Cluster(KafkaSettings())
    cluster.admin.epoch += 1
    assert cluster.high_watermark(Partition("positions", 0)) == 7


def test_a_leader_that_does_not_answer_is_no_empty_partition(monkeypatch):
    class Admin(CachingAdmin):
        def list_offsets(self, specs, **options):
            (answer := Future()).set_result(SimpleNamespace(offset=offsets.pop(0)))
            return dict.fromkeys(specs, answer)

    monkeypatch.setattr("sdgad_io.kafka.cluster.AdminClient", Admin)
    cluster, offsets = Cluster(KafkaSettings()), [OFFSET_INVALID, 7, OFFSET_INVALID]
    assert cluster.high_watermark(Partition("positions", 0)) == 7
    with pytest.raises(KafkaException, match="did not answer"):
        cluster._ask_offsets([Partition("positions", 0)], None, None)
