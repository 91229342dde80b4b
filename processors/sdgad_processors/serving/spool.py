"""Records on their way to Kafka, on the disk. They outlive a crash and an outage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import rocksdict

from sdgad_io.kafka.records import ProducerRecord
from sdgad_schemas.errors import UserError

FORMAT_VERSION = 1

_Stored = tuple[str, bytes | None, bytes | None, int, dict[str, bytes] | None, int]
_decode = msgspec.msgpack.Decoder(list[_Stored]).decode
_encode = msgspec.msgpack.Encoder().encode


class SpoolError(UserError):
    pass


class Spool:
    """A queue of groups of records. One thread may append while another reads and removes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = rocksdict.Options(raw_mode=True)
        options.create_if_missing(True)
        options.set_write_buffer_size(8 << 20)
        options.set_keep_log_file_num(2)
        with self._using():
            self._database = rocksdict.Rdict(str(folder), options)
            sizes = {int.from_bytes(key): len(value) for key, value in self._database.items()}  # type: ignore[arg-type]
        self.start, self.end = min(sizes, default=0), max(sizes, default=-1) + 1
        self._appended, self._removed = sum(sizes.values()), 0
        self._synced = self.start

    @property
    def bytes(self) -> int:
        return self._appended - self._removed

    def append(self, records: Sequence[ProducerRecord]) -> None:
        """All or none of them survive a crash of the process."""
        value = bytes([FORMAT_VERSION]) + _encode(records)
        with self._using():
            self._database.put(self.end.to_bytes(8), value)
        self._appended += len(value)
        self.end += 1

    def sync(self) -> None:
        """So far, they survive a crash of the machine too."""
        if self._synced < (end := self.end):
            with self._using():
                self._database.flush_wal(True)
            self._synced = end

    @contextmanager
    def oldest(self, most_bytes: int) -> Iterator[list[ProducerRecord]]:
        """They are removed when the block ends without an error."""
        records: list[ProducerRecord] = []
        stop, size, removal = self.start, 0, rocksdict.WriteBatch(raw_mode=True)
        while stop < self.end and size < most_bytes:
            with self._using():
                value = self._database.get(key := stop.to_bytes(8))
            if value[0] != FORMAT_VERSION:  # type: ignore[index]
                raise SpoolError(f"{self._folder} has a newer format than {FORMAT_VERSION}.")
            records += [ProducerRecord(*stored) for stored in _decode(value[1:])]  # type: ignore[index,arg-type]
            removal.delete(key)
            stop, size = stop + 1, size + len(value)  # type: ignore[arg-type]
        yield records
        with self._using():
            self._database.write(removal)
        self._removed += size
        self.start = stop

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (RocksDB's errors have no type of their own)
            raise SpoolError(f"Cannot use the spool in {self._folder}: {error}.") from None
