"""Run with BROKER PREFIX FOLDER N, it archives, and dies at its Nth step.

A step is just before or just after anything that changes the disk or commits to Kafka.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from sdgad_io.archive import store
from sdgad_io.archive.intake import Intake
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.producer import SafeProducer
from sdgad_io.service.liveness import Liveness
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.trainer.consumer_group import TrainerGroup

if __name__ == "__main__":
    broker, prefix, folder, fatal = sys.argv[1:]
    steps = count()

    def step():
        if next(steps) == int(fatal):
            os.kill(os.getpid(), signal.SIGKILL)

    def mortal(call):
        def run(*arguments):
            step()
            result = call(*arguments)
            step()
            return result

        return run

    def send(producer, record, plain=SafeProducer.send):
        plain(producer, record)
        producer.flush()

    cluster = Cluster(KafkaSettings(brokers=(broker,), prefix=prefix))
    archive = store.Archive(Path(folder), InputMapping())
    os.replace, SafeProducer.send = mortal(os.replace), mortal(send)
    TrainerGroup._commit = mortal(TrainerGroup._commit)
    store._MERGED_AT_ONCE = 2
    liveness = Liveness("trainer", 0, print)
    intake = Intake(cluster, archive, liveness, InputSettings(), LabelSettings())
    list(TrainerGroup(cluster, archive, liveness).catch_up(intake))
