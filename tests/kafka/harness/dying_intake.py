"""Run with BROKER PREFIX FOLDER N, it archives, and dies at its Nth step.

A step is just before or just after anything that changes the disk or commits to Kafka.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from sdgad_io.archive import store
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.producer import Sender
from sdgad_io.service.liveness import Liveness
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.trainer.decoders import Decoders
from sdgad_train.trainer.intake import TrainerIntake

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

    def send(producer, record, plain=Sender.send):
        plain(producer, record)
        producer.flush()

    cluster = Cluster(KafkaSettings(brokers=(broker,), prefix=prefix))
    archive = store.Archive(Path(folder), mapping := InputMapping())
    os.replace, Sender.send = mortal(os.replace), mortal(send)
    TrainerIntake._commit = mortal(TrainerIntake._commit)
    store._MERGED_AT_ONCE = 2
    decoders = Decoders(mapping, LabelSettings(), InputSettings(), "")
    TrainerIntake(cluster, archive, decoders, Liveness("trainer", 0, print)).catch_up()
