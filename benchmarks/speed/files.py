"""`sdgad score` on a file, from the start of its process to its exit."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.speed.bench import OWN_CORE, Figures, hold_to, watch
from tests.kafka.harness.site import SDGAD


def scoring(file: Path, model: Path) -> Figures:
    with TemporaryDirectory() as folder:
        out, began = Path(folder, "scores.csv"), time.monotonic()
        command = [SDGAD, "score", file, "--model", model, "--out", out, "--device", "cpu"]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        hold_to(process := psutil.Process(child.pid), OWN_CORE)
        cpu, peak = watch(process)
        seconds = time.monotonic() - began
        with out.open() as lines:
            events = sum(1 for _ in lines) - 1
    return {
        "events per CPU second": events / cpu,
        "events per wall second": events / seconds,
        "peak memory, MB": peak / 1e6,
    }
