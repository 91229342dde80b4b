"""The CPU time that decoding takes for a record of each format: python -m benchmarks.formats"""

import random
from time import process_time
from timeit import repeat

from tests.io.serializers.producers import writers
from tests.io.serializers.reader import NOON, PAYMENT, Reader
from tests.io.serializers.stand_in import StandIn

RECORDS = 1024  # as many as the sequencer decodes at once


def main() -> None:
    chance = random.Random(0)
    payments = [
        PAYMENT | {"id": f"t{n}", "time": NOON + n, "amount": chance.randrange(100_000) / 100}
        for n in range(RECORDS)
    ]
    with StandIn() as registry:
        reader = Reader(registry)
        print("| Format | Bytes | µs |\n|---|---|---|")
        for name, write in writers(registry).items():
            values = list(map(write, payments))
            assert not reader.decode(*values).rejects
            runs = repeat(
                lambda v=values: reader.decode(*v), "import gc; gc.enable()", process_time, 30, 1
            )
            print(f"| {name} | {len(values[-1])} | {min(runs) / RECORDS * 1e6:.1f} |")


if __name__ == "__main__":
    main()
