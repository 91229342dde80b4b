"""A user's events and labels, opened alike for every command and for the Python API."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from sdgad_core.events.layout import Layout
from sdgad_io.datasets.label_join import NO_LABELS, LabelCounts, LabelledEvents
from sdgad_io.datasets.repeats import Deduplicated
from sdgad_io.datasets.reports import Reported, find_reports
from sdgad_io.datasets.source import CHUNK, EventSource
from sdgad_io.files.event_file import EventFile
from sdgad_io.files.formats.catalog import Origin
from sdgad_io.files.id_spaces import AsBipartite, IdSpaceDetector, IdSpaces
from sdgad_io.files.label_file import LabelFile
from sdgad_io.progress import Progress, silent
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings


@dataclass
class LoadedDataset:
    file: EventFile
    source: EventSource  # the file's payments, each once, with all their labels, and reports
    spaces: IdSpaces  # as the file shows them, where that was asked
    counts: LabelCounts | None = None  # where a list, maturity or --declined had a say
    notes: list[str] = field(default_factory=list)  # on the repeats and the labels, in sentences
    warnings: list[str] = field(default_factory=list)  # those of them that may mean a misreading

    def note(self, sentence: str, warn: bool = False) -> None:
        self.notes.append(sentence)
        if warn:
            self.warnings.append(sentence)


@dataclass(frozen=True)
class Dataset:
    """A field that the user has named must be there; the default id and label need not be."""

    origin: Origin
    mapping: InputMapping
    given: MappingSettings
    layout: Layout
    files: FileSettings = field(default_factory=FileSettings)
    progress: Progress = silent

    def unlabelled(self) -> EventFile:
        return self._open(labelled=False, require=[self.given.id])

    @contextmanager
    def for_training(
        self, labels: Origin | None, settings: LabelSettings
    ) -> Iterator[tuple[LoadedDataset, InputMapping]]:
        """With the mapping to record. It has what the whole file shows, and no one record can."""
        detector = IdSpaceDetector() if self.given.bipartite is None else None
        with self.labelled(labels, settings, detector=detector) as data:
            mapping = replace(self.mapping, date_order=data.file.date_order)
            if data.spaces is not IdSpaces.ONE:
                data.note(_describe_spaces(data.spaces, mapping), warn=True)
            if data.spaces is IdSpaces.TWO:
                mapping = replace(mapping, bipartite=True)
            yield data, mapping

    @contextmanager
    def labelled(
        self,
        labels: Origin | None,
        settings: LabelSettings,
        *,
        need_labels: bool = False,
        detector: IdSpaceDetector | None = None,
        **options: Any,
    ) -> Iterator[LoadedDataset]:
        """Other `options` are `EventFile`'s."""
        mapping, maturity = self.mapping, settings.mature_after()
        presumed = self.given.date_order is None
        listed = LabelFile(labels, mapping, settings, self.progress, presumed) if labels else None
        require = [self.given.id, mapping.label if need_labels else self.given.label]
        if listed:
            # Row numbers must not stand in for ids here: some listed ids would match by chance.
            in_list = listed.fields.get("label") == self.given.label
            require = [mapping.id, None if in_list else self.given.label]
        with self._open(require=require, detector=detector, **options) as file:
            if listed:
                listed.match(file)
            found = find_reports(file, mapping.delay, listed.dated if listed else None)
            payments = Deduplicated(Reported(file, found.reports))
            data = LoadedDataset(file, payments, detector.spaces() if detector else IdSpaces.ONE)
            if repeats := payments.repeats:
                data.note(f"Repeats: {repeats:,} are left out, so that a payment counts once.")
            if detector and data.spaces is IdSpaces.TWO:
                data.source = AsBipartite(payments, detector.highest[1])
            if listed or maturity is not None or mapping.declined:
                joined = LabelledEvents(
                    data.source, listed.latest if listed else NO_LABELS, maturity
                )
                data.source, data.counts = joined, joined.counts
                if listed:
                    _note_list(data, joined.counts, listed, settings)
                _note_unlabelled(data, joined.counts, settings.maturity)
            _note_reports(data)
            yield data

    def _open(self, **options: Any) -> EventFile:
        options["presumed_order"] = self.given.date_order is None
        return EventFile(
            self.origin, self.mapping, self.layout, self.files, self.progress, **options
        )


def _describe_spaces(spaces: IdSpaces, mapping: InputMapping) -> str:
    both = f"{mapping.src} and {mapping.dst}"
    if spaces is IdSpaces.TWO:
        return (
            f"{both} are numbered apart, so the model is --bipartite: {mapping.src} 17 is not "
            f"{mapping.dst} 17. Give --no-bipartite if it is."
        )
    return (
        f"{both} have numbers in common, and nothing shows that those are the same accounts. "
        "They are read as the same: give --bipartite if they are not, or else --no-bipartite."
    )


def _note_list(
    data: LoadedDataset, counts: LabelCounts, listed: LabelFile, settings: LabelSettings
) -> None:
    """A column that went unread calls for a warning, since it may be the one that is lacking."""
    found = f"{counts.listed - counts.not_found:,} found, {counts.not_found:,} not found"
    data.note(f"Ids listed in {listed.origin}: {found}.", warn=counts.not_found > 0)
    if "label" not in listed.fields:
        data.note(
            "Each listed event counts as an anomaly, since the list has no label column "
            "(--label-fields label=FIELD names one).",
            warn=listed.has_other_columns and not settings.labels_are_fraud,
        )
    if counts.revised:
        winner = listed.fields.get("labeled_at")
        rule = f"the latest {winner}" if winner else "for want of labeled_at, the last row"
        sentence = f"Ids listed with both labels: {counts.revised:,}; {rule} wins."
        data.note(sentence, warn=listed.has_other_columns and not winner)


def _note_reports(data: LoadedDataset) -> None:
    reports = data.source.reports
    if len(reports):
        frauds, withdrawn = (
            len(np.unique(reports["id"][reports["fraud"] == fraud])) for fraud in (True, False)
        )
        later = f", and {withdrawn:,} of them withdrawn" if withdrawn else ""
        data.note(f"Reports: {frauds:,} frauds are fed back once they are known{later}.")
    elif any((chunk.labels == 1).any() for chunk in data.source.chunks(CHUNK)):
        data.note(
            "Reports: none, since nothing says when a fraud became known. To feed frauds back, "
            "give --label-delay, such as 7d, or --labels with a labeled_at column."
        )


def _note_unlabelled(data: LoadedDataset, counts: LabelCounts, maturity: str | None) -> None:
    others = counts.unknown - counts.declined
    if counts.declined:
        data.note(
            f"Declined payments: {counts.declined:,} stay unknown at any age, since none could be "
            "charged back. Training estimates their fraud. An evaluation is of the payments that "
            "were let through, and of any declined one that was judged."
        )
    if maturity is not None:
        data.note(
            f"Unlabelled events: {counts.matured:,} are at least {maturity} old and count as "
            f"normal; {others:,} are younger and stay unknown."
        )
    elif others:
        data.note(
            f"Unlabelled events: {others:,} stay unknown. "
            "With --maturity, such as 30d, those that old count as normal."
        )
