"""The events that the benchmarks run on. Files and models are made once, and kept in a folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sdgad_core.bundle.manifest import read_manifest
from sdgad_io.files.messages import read_messages
from sdgad_io.files.writing import write_table
from sdgad_io.kafka.records import MADE_UP_FIELD
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_train.synthetic import simulate
from tests.kafka.harness.site import sdgad

_MOOC = ("--src", "u", "--dst", "i", "--time", "ts", "--numeric", "f0,f1,f2,f3")
_SIMULATED = ("--numeric", "amount", "--categorical", "category")


@dataclass(frozen=True)
class Workload:
    name: str
    file: Path
    model: Path

    @cached_property
    def mapping(self) -> InputMapping:
        return InputMapping.from_dict(read_manifest(self.model).mapping)

    @cached_property
    def records(self) -> list[tuple[bytes, bytes]]:
        """In time order, each keyed by its payer."""
        return list(self._keyed())

    @cached_property
    def reports(self) -> list[tuple[bytes, bytes]]:
        """For `PREFIX.reports`, each keyed by its id."""
        return []

    def _keyed(self) -> Iterator[tuple[bytes, bytes]]:
        for chunk in read_messages(self.file, self.mapping):
            for _, value in chunk:
                record = msgspec.json.decode(value)
                record.pop(MADE_UP_FIELD, None)  # payments have ids, and those are looked up
                yield str(record[self.mapping.src]).encode(), msgspec.json.encode(record)


class Workloads:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def mooc(self, file: Path) -> Workload:
        return Workload("MOOC", file, self._model("mooc", file, *_MOOC, "--split", "0.4,0.2,0.4"))

    def simulated(self, events: int, accounts: int, hot: bool = False) -> Workload:
        """With `hot`, every other event goes to one payee."""
        file = self.simulated_file(events, accounts, hot)
        ends = pq.read_table(file, columns=["src", "dst"])
        active = len(pc.unique(pa.chunked_array([*ends["src"].chunks, *ends["dst"].chunks])))
        name = f"{events:,} events among {active:,} accounts{', a hot payee' * hot}"
        # A model of other traffic would flag far more, and explaining its alerts would be measured.
        return Workload(name, file, self._model(file.stem, file, *_SIMULATED, "--steps", "600"))

    def simulated_file(self, events: int, accounts: int, hot: bool = False) -> Path:
        file = self.folder / f"{events}-{accounts}{'-hot' * hot}.parquet"
        if not file.exists():
            table = simulate(events, accounts)
            if hot:
                payees = pc.if_else(np.arange(events) % 2 == 0, "hot", table["dst"])
                table = table.set_column(table.column_names.index("dst"), "dst", payees)
            write_table(table, file)
        return file

    def _model(self, name: str, file: Path, *flags: str) -> Path:
        if not (model := self.folder / f"{name}-model").exists():
            sdgad("train", file, *flags, "--out", model)
        return model
