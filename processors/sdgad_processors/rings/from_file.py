"""A file's rings, by the same archive, windows and tracker as the service's."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import structlog

from sdgad_core.scoring.devices import resolve_device
from sdgad_io.archive import tables
from sdgad_io.archive.shared_ids import drop_repeats
from sdgad_io.archive.store import SEGMENT_ROWS, Archive
from sdgad_io.datasets.sorting import scratch_folder
from sdgad_io.files.reading import FileReader, NoEvents
from sdgad_io.kafka.records import Partition
from sdgad_io.progress import Progress, silent
from sdgad_io.site.layouts import resolve_layout
from sdgad_io.values.columns import layout_of
from sdgad_io.values.parsing import EARLIEST
from sdgad_processors.rings.detection import Detection, detect_rings, for_rings
from sdgad_processors.rings.tracking import RingTracker
from sdgad_processors.rings.windows import Window, events_in, windows_after
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.mapping import InputMapping
from sdgad_schemas.settings.rings import RingSettings
from sdgad_schemas.settings.scoring import ScoringSettings

log = structlog.get_logger()


def rings_in(
    file: Path,
    mapping: InputMapping,
    settings: RingSettings,
    files: FileSettings = FileSettings(),  # noqa: B008 (it is frozen)
    scoring: ScoringSettings = ScoringSettings(device="cpu"),  # noqa: B008
    progress: Progress = silent,
) -> list[Detection]:
    """Each in its last version, best first."""
    resolve_device(scoring.device)  # a wrong one is refused before the file is read
    mapping, tracker, rings = for_rings(mapping), RingTracker(), dict[str, Detection]()
    with scratch_folder() as folder:
        archive = Archive(folder, mapping)
        try:
            _fill(archive, FileReader(file, mapping, files, labelled=False, ids=False), progress)
        except NoEvents:
            return []
        drop_repeats(archive, resolve_layout(mapping, scoring).id_lifetime)
        windows = list(_windows(archive, settings))
        advance = progress("Sweeping windows", len(windows))
        for window in windows:
            events = events_in(archive, window, settings.ring_max_events)
            detections = detect_rings(events, window, mapping.bipartite, settings, scoring)
            rings |= {found.ring.id: found for found in tracker.update(detections)}
            advance(1)
    return sorted(rings.values(), key=lambda found: (-found.ring.score, found.ring.id))


def _fill(archive: Archive, reader: FileReader, progress: Progress) -> None:
    layout, pending = layout_of(archive.index.mapping, history=1), []
    for part in reader.parse(layout, progress):
        size = len(part.rows)
        unknown, made_up = np.full(size, np.nan), np.full(size, not reader.has_ids)
        table = tables.interactions(
            part.rows, unknown, unknown, made_up, layout, Partition("", 0), part.positions
        )
        pending.append(table.append_column("sent_at", pa.repeat(pa.scalar(0, tables.TIME), size)))
        if sum(map(len, pending)) >= SEGMENT_ROWS:
            archive.append("interactions", pending)
            pending = []
    archive.append("interactions", pending)


def _windows(archive: Archive, settings: RingSettings) -> Iterator[Window]:
    """Unless they are set, the whole file comes first: a ring may take years, or days."""
    windows, segments = settings.windows(), archive.segments("interactions")
    if not (settings.ring_window or settings.ring_step):
        whole = Window(min(s.oldest for s in segments), max(s.newest for s in segments) + 1)
        if archive.rows("interactions") <= settings.ring_max_events:
            yield whole
            if whole.end - whole.start <= windows.length:
                return
        else:
            log.warning("The file is over --ring-max-events, so it is swept only in parts.")
    yield from windows_after(archive, windows, EARLIEST)
