"""A user's file as a source of events."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import Self

import pyarrow as pa

from sdgad_core.events.layout import Layout
from sdgad_io.datasets.sorted_events import SortedEvents
from sdgad_io.datasets.sorting import scratch_folder
from sdgad_io.datasets.source import EventChunk
from sdgad_io.files.checks.id_spaces import Endpoints
from sdgad_io.files.formats.opening import Origin
from sdgad_io.files.reading import Extra, FileReader, Part
from sdgad_io.files.text_store import TextStore
from sdgad_io.progress import Progress, silent
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.mapping import InputMapping


class EventFile(SortedEvents):
    """Reads and checks a whole file once, and keeps its events, sorted, in a scratch folder.

    Without `labelled`, every label is unknown and none can be wrong. `require` names fields that
    must be present although a file may usually lack them: the id and the label. `extras` and
    `text` say what `aside` keeps beyond the ids. `endpoints` is shown every payer and payee.
    """

    def __init__(
        self,
        origin: Origin,
        mapping: InputMapping,
        layout: Layout,
        settings: FileSettings = FileSettings(),  # noqa: B008 (it is frozen)
        progress: Progress = silent,
        *,
        labelled: bool = True,
        require: Collection[str] = (),
        extras: Collection[Extra] = (),
        text: bool = False,
        presumed_order: bool = False,
        endpoints: Endpoints | None = None,
    ) -> None:
        self.name = origin.name
        reader = FileReader(
            origin, mapping, settings, labelled, require, extras, presumed_order=presumed_order
        )

        def chunk_of(part: Part) -> EventChunk:
            if endpoints:
                endpoints.add(part.rows.endpoints)
            return EventChunk(part.rows.events, part.labels, part.positions, part.declined)

        with ExitStack() as cleanup:
            folder = cleanup.enter_context(scratch_folder())
            self.aside = TextStore(folder / "aside.arrow", extras, text)
            parts = self.aside.keep(reader.parts(layout, progress))
            super().__init__(layout, map(chunk_of, parts), folder)
            self._cleanup = cleanup.pop_all()
        self.date_order = reader.date_order

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def ids(self) -> Iterator[pa.Array]:
        """The events' ids as text, in the file's order."""
        return self.aside.ids()
