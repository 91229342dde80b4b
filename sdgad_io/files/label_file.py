"""A list of labels by event id, such as a month's chargebacks."""

from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sdgad_io.datasets.labels import UNDATED, StandingLabels
from sdgad_io.files.checks.cut_digits import cut_digits
from sdgad_io.files.checks.float_ids import spelt_like
from sdgad_io.files.checks.time_column import DateOrders
from sdgad_io.files.formats.csv_table import CsvTable
from sdgad_io.files.formats.json_table import JsonTable
from sdgad_io.files.formats.opening import Origin, describe_missing, open_table, refuse_faults
from sdgad_io.files.formats.table import Page
from sdgad_io.progress import Progress, silent
from sdgad_io.values.absent_labels import Absence
from sdgad_io.values.columns import ColumnReader
from sdgad_io.values.hashing import hash_words
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, TimeUnit


class LabelFile:
    """Reads and checks a whole list. Without a label column, every id in it is an anomaly."""

    def __init__(
        self,
        origin: Origin,
        mapping: InputMapping,
        settings: LabelSettings,
        progress: Progress = silent,
        presumed_order: bool = False,
    ) -> None:
        self.origin = origin
        self._ids: list[pa.Array] = []
        spellings, required = settings.spellings(mapping), ["id", *settings.named()]
        self._absence = Absence(settings, spellings["label"])
        self._fraud_if_absent = settings.fraud_if_absent
        if settings.labels_are_fraud is False:
            required.append("label")
        self._open(spellings, required)
        dates = partial(self._table.column, self.fields.get("labeled_at", ""))
        self._orders = DateOrders(mapping.date_order, presumed_order, dates)
        advance = progress(f"Reading {origin.name}", None)
        parts = []
        for page in self._table.pages(whole=False):
            parts.append(self._convert(page, mapping.time_unit))
            advance(len(page.places))
        if not parts:
            raise UserError(f"{origin} has no labels: it holds only column names.")
        hashes, self._labels, self._times = map(np.concatenate, zip(*parts, strict=True))
        parts.clear()
        self.first_id: str = self._ids[0][0].as_py()
        self.verdicts = StandingLabels.latest(hashes, self._labels, self._times)
        if not len(self.verdicts.ids):
            raise UserError(f"{origin} has no labels: {self.fields['label']} is always empty.")

    def verdicts_like(self, example: str) -> StandingLabels:
        """With whole numbers spelt as in that id: `17` as `17.0`, or the other way."""
        pages = ([spelt_like(word, example) for word in ids.to_pylist()] for ids in self._ids)
        hashes = np.concatenate([hash_words(words) for words in pages])
        return StandingLabels.latest(hashes, self._labels, self._times)

    def _open(self, spellings: dict[str, list[str]], required: list[str]) -> None:
        """`fields` gives the column found for each of id, label and labeled_at."""
        wanted = [name for names in spellings.values() for name in names]
        numbers = [name for name in wanted if name not in spellings["id"]]
        self._table = table = open_table(self.origin, FileSettings(), wanted, wanted, numbers)
        self.fields = {
            role: name
            for role, names in spellings.items()
            for name in reversed(names)
            if name in table.names
        }
        self.has_other_columns = not set(table.names) <= set(self.fields.values())
        # JSON keys match exactly, and a list with a `Label` is no list of fraud.
        if set(table.names) & set(self._absence.near_misses):
            required = [*required, "label"]
        if missing := [role for role in required if role not in self.fields]:
            flags = {spellings[role][0]: f"--label-fields {role}=FIELD" for role in missing}
            message = describe_missing(self.origin, table, flags)
            if isinstance(table, CsvTable) and not self.fields:
                message += " A list of labels needs a header."
            raise UserError(message)

    def _convert(
        self, page: Page, unit: TimeUnit
    ) -> tuple[NDArray[np.int64], NDArray[np.float32], NDArray[np.int64]]:
        reader, fields, size = ColumnReader(page.columns), self.fields, len(page.places)
        ids = reader.text(fields["id"], "bad_id")
        reader.require(fields["id"], ids, "bad_id")
        labels = reader.labels(fields["label"]) if "label" in fields else np.ones(size)
        misspelt = {}
        if self._fraud_if_absent and isinstance(self._table, JsonTable):  # whose rows may differ
            misspelt = self._absence.fill(labels, page.records)
        times = np.full(size, UNDATED)
        if "labeled_at" in fields:
            order = self._orders.of(page.columns[fields["labeled_at"]])
            times = reader.optional_times(fields["labeled_at"], unit, UNDATED, order)
        cut = cut_digits(page.columns, fields.values())
        refuse_faults(self.origin, self._table, page, misspelt | reader.faults | cut)
        self._ids.append(pa.array(ids, pa.string()))
        return hash_words(ids), labels.astype(np.float32), times
