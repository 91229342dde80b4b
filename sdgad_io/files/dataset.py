"""A user's events and labels, opened alike for every command and for the Python API."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from sdgad_core.events.layout import Layout
from sdgad_io.datasets.labels import NO_VERDICTS, LabelCounts, Relabelled
from sdgad_io.datasets.repeats import FirstCopies
from sdgad_io.datasets.source import EventSource
from sdgad_io.files.checks.id_spaces import Endpoints, PayeesApart, Spaces
from sdgad_io.files.event_file import EventFile
from sdgad_io.files.formats.opening import Origin
from sdgad_io.files.label_file import LabelFile
from sdgad_io.files.reading import Extra
from sdgad_io.progress import Progress, silent
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings


class Labelled(NamedTuple):
    file: EventFile
    source: EventSource  # the file's payments, each once, with their labels from wherever they come
    tally: LabelCounts | None  # where a list, maturity or --declined had a say
    remarks: list[str]  # the repeats and the tally, in sentences
    doubts: list[str]  # those of them that may mean a misreading
    spaces: Spaces  # as the file shows them, where that was asked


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
        return self._open(False, [self.given.id])

    @contextmanager
    def for_training(
        self, labels: Origin | None, settings: LabelSettings
    ) -> Iterator[tuple[Labelled, InputMapping]]:
        """With the mapping to record. It has what the whole file shows, and no one record can."""
        endpoints = Endpoints() if self.given.bipartite is None else None
        with self.labelled(labels, settings, endpoints=endpoints) as data:
            mapping = replace(self.mapping, date_order=data.file.date_order)
            if data.spaces is not Spaces.ONE:
                data.remarks.append(remark := _spaces_remark(data.spaces, mapping))
                data.doubts.append(remark)
            if data.spaces is Spaces.TWO:
                mapping = replace(mapping, bipartite=True)
            yield data, mapping

    @contextmanager
    def labelled(
        self,
        labels: Origin | None,
        settings: LabelSettings,
        *,
        need_labels: bool = False,
        extras: Collection[Extra] = (),
        text: bool = False,
        endpoints: Endpoints | None = None,
    ) -> Iterator[Labelled]:
        mapping, maturity = self.mapping, settings.mature_after()
        presumed = self.given.date_order is None
        listed = LabelFile(labels, mapping, settings, self.progress, presumed) if labels else None
        require = [self.given.id, mapping.label if need_labels else self.given.label]
        if listed:
            # Row numbers must not stand in for ids here: some listed ids would match by chance.
            in_list = listed.fields.get("label") == self.given.label
            require = [mapping.id, None if in_list else self.given.label]
        with self._open(True, require, extras, text, endpoints) as file:
            firsts = FirstCopies(file)
            left_out = f"Repeats: {firsts.repeats:,} are left out, so that a payment counts once."
            remarks = [left_out] if firsts.repeats else []
            spaces = endpoints.spaces() if endpoints else Spaces.ONE
            payments: EventSource = firsts
            if endpoints and spaces is Spaces.TWO:
                payments = PayeesApart(firsts, endpoints.highest[1])
            if listed is None and maturity is None and not mapping.declined:
                yield Labelled(file, payments, None, remarks, [], spaces)
                return
            source = Relabelled(payments, listed.verdicts if listed else NO_VERDICTS, maturity)
            first_id = next(file.ids())[0].as_py()
            if listed and source.tally.not_found:
                respelt = Relabelled(payments, listed.verdicts_like(first_id), maturity)
                source = min(source, respelt, key=lambda joined: joined.tally.not_found)
            if listed and source.tally.not_found == source.tally.listed:
                raise UserError(
                    f"No id in {labels} is an event's. Ids are compared as text: its first is "
                    f"{listed.first_id!r}, and that of {self.origin} is {first_id!r}. "
                    "Check --id and --label-fields."
                )
            of_list = dict(_list_remarks(source.tally, listed, settings)) if listed else {}
            remarks += [*of_list, *_unlabelled_remarks(source.tally, settings.maturity)]
            doubts = [remark for remark, is_doubt in of_list.items() if is_doubt]
            yield Labelled(file, source, source.tally, remarks, doubts, spaces)

    def _open(
        self,
        labelled: bool,
        require: list[str | None],
        extras: Collection[Extra] = (),
        text: bool = False,
        endpoints: Endpoints | None = None,
    ) -> EventFile:
        return EventFile(
            self.origin,
            self.mapping,
            self.layout,
            self.files,
            self.progress,
            labelled=labelled,
            require=list(filter(None, require)),
            extras=extras,
            text=text,
            presumed_order=self.given.date_order is None,
            endpoints=endpoints,
        )


def _spaces_remark(spaces: Spaces, mapping: InputMapping) -> str:
    both = f"{mapping.src} and {mapping.dst}"
    if spaces is Spaces.TWO:
        return (
            f"{both} are numbered apart, so the model is --bipartite: {mapping.src} 17 is not "
            f"{mapping.dst} 17. Give --no-bipartite if it is."
        )
    return (
        f"{both} have numbers in common, and nothing shows that those are the same accounts. "
        "They are read as the same: give --bipartite if they are not, or else --no-bipartite."
    )


def _list_remarks(
    tally: LabelCounts, listed: LabelFile, settings: LabelSettings
) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a doubt: a column that went unread may be the one that is lacking."""
    counts = f"{tally.listed - tally.not_found:,} found, {tally.not_found:,} not found"
    yield f"Ids listed in {listed.origin}: {counts}.", tally.not_found > 0
    if "label" not in listed.fields:
        remark = (
            "Each listed event counts as an anomaly, since the list has no label column "
            "(--label-fields label=FIELD names one)."
        )
        yield remark, listed.has_other_columns and not settings.labels_are_fraud
    if tally.revised:
        winner = listed.fields.get("labeled_at")
        rule = f"the latest {winner}" if winner else "for want of labeled_at, the last row"
        remark = f"Ids listed with both labels: {tally.revised:,}; {rule} wins."
        yield remark, listed.has_other_columns and not winner


def _unlabelled_remarks(tally: LabelCounts, maturity: str | None) -> Iterator[str]:
    others = tally.unknown - tally.declined
    if tally.declined:
        yield (
            f"Declined payments: {tally.declined:,} stay unknown at any age, since none could be "
            "charged back. Training estimates their fraud. An evaluation is of the payments that "
            "were let through, and of any declined one that was judged."
        )
    if maturity is not None:
        yield (
            f"Unlabelled events: {tally.matured:,} are at least {maturity} old and count as "
            f"normal; {others:,} are younger and stay unknown."
        )
    elif others:
        yield (
            f"Unlabelled events: {others:,} stay unknown. "
            "With --maturity, such as 30d, those that old count as normal."
        )
