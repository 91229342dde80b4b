"""Runs a site for a long time, and prints each role's memory, file handles and threads.

Accounts come and go. Another worker joins and leaves every two minutes, and the scorer is down for
the fourth sixth of the run. Each figure is the median of a sixth.

python -m benchmarks.soak --minutes 30
"""

import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import msgspec
import numpy as np
import psutil

from sdgad_io.kafka.records import ProducerRecord
from tests.kafka.harness.brokers import brokers
from tests.kafka.harness.site import ROLES, Site, sdgad, wait_until

_PARTS, _SCORER_DOWN = 6, 3
_START, _SPACING = 1_500_000_000, 10  # event time, in seconds
_VISIT = 120  # seconds from one join to the next


def payments(random, first, count):
    """Each payer is active for a few days. One record in a thousand is junk."""
    numbers = np.arange(first, first + count)
    payers, payees = (numbers + random.integers(0, 40_000, count)) // 8, random.zipf(1.3, count)
    for number, payer, payee in zip(*(a.tolist() for a in (numbers, payers, payees)), strict=True):
        event = {"id": number, "src": f"a{payer}", "dst": f"m{payee % 2000}", "amount": payer % 97}
        timed = event | {"time": _START + _SPACING * number}
        yield msgspec.json.encode(timed if number % 1000 else event)


@click.command(help=__doc__)
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--rate", default=1000, show_default=True, help="Events a second.")
@click.option("--keep", type=Path, help="A new folder for the workers' logs and disks.")
def main(minutes, rate, keep):
    with brokers() as (address, _), TemporaryDirectory() as scratch:
        (folder := keep or Path(scratch, "run")).mkdir()
        history, model = folder / "history.csv", folder / "model"
        sdgad("simulate", "--out", history, "--events", 8000, "--seed", 1)
        sdgad("train", history, "--numeric", "amount", "--out", model, "--alert-rate", 0.002)
        with Site(address, folder) as site:
            site.environment |= {"SDGAD_EMIT_SCORES": "false", "SDGAD_EXPIRE_AFTER": "7d"}
            samples = soak(site, ("--model", model, "--memory-mb", 768), minutes * 60, rate)
    for (role, figure), parts in samples.items():
        cells = (f"{median(parts[n]):7,.0f}" if parts[n] else "   down" for n in range(_PARTS))
        click.echo(f"{role:14}{figure:13}{''.join(cells)}")


def soak(site, flags, seconds, rate):
    workers = {role: site.worker("--role", role, *flags) for role in ROLES}
    for worker in workers.values():
        worker.wait_until_working()
    producer, random = site.cluster.producer(), np.random.default_rng(0)
    samples, scorer = defaultdict(lambda: defaultdict(list)), workers["scorer"]
    visitor, visits, sent, began = None, 0, 0, time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        part, due = int(_PARTS * elapsed / seconds), int(elapsed * rate) - sent
        for value in payments(random, sent, due):
            producer.send(ProducerRecord(site.topics.interactions, value, None, 0))
        sent += due
        producer.poll(0)

        down = part == _SCORER_DOWN
        if down != (scorer.process.poll() == -9):
            (scorer.kill if down else scorer.start)()
        if visitor and (down or elapsed % _VISIT < _VISIT * 0.75):
            assert visitor.terminate() == 0, visitor.log
            visitor = None
        elif not (visitor or down) and elapsed % _VISIT >= _VISIT * 0.75:
            visitor, visits = site.worker(*flags), visits + 1
        for role, worker in workers.items():
            if not (down and worker is scorer):
                for figure, value in figures(worker).items():
                    samples[role, figure][part].append(value)
        time.sleep(0.2)
    assert producer.flush(60) == 0

    def scored():
        latest = {}
        for message in positions.wait_for(1):
            latest[message.partition()] = message.value()
        return sum(msgspec.json.decode(v)["totals"].get("scored", 0) for v in latest.values())

    positions, events = site.subscribe(site.topics.scorer_positions), sent - (sent + 999) // 1000
    wait_until(lambda: scored() == events, "every event to be scored, once", 600)
    expired = workers["neighborhoods"].metric("sdgad_accounts_expired_total")
    click.echo(f"{events:,} events scored; {visits} visits; {expired:,.0f} accounts expired here.")
    return samples


def figures(worker):
    assert worker.process.poll() is None, worker.log
    process = psutil.Process(worker.process.pid)
    return {
        "memory, MB": process.memory_info().rss / 1e6,
        "file handles": process.num_fds(),
        "threads": process.num_threads(),
    }


if __name__ == "__main__":
    main()
