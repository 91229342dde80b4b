"""`python -m tests.kafka.dying_intake BROKER PREFIX FOLDER N` archives, and dies at its Nth step.

A step is just before or just after anything that changes the disk or commits to Kafka.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

from schemas.inputs import InputSettings
from schemas.labels import LabelSettings
from schemas.mapping import InputMapping
from schemas.settings import KafkaSettings
from sdgad_io.archive import store
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.producing import Sender
from train.trainer import intake
from train.trainer.decoders import Decoders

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
    intake.Intake._commit = mortal(intake.Intake._commit)
    store._MERGED_AT_ONCE = 2
    intake.Intake(
        cluster, archive, Decoders(mapping, LabelSettings(), InputSettings(), "")
    ).catch_up()
