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
from sdgad_io.pulse import Pulse
from train.trainer.decoders import Decoders
from train.trainer.intake import TrainerIntake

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
    TrainerIntake(cluster, archive, decoders, Pulse("trainer", 0, print)).catch_up()
