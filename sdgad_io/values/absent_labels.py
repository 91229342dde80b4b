"""What a record means that has no label field at all, as those of a chargeback feed have none."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sdgad_io.values.columns import Fault
from sdgad_io.values.json_records import ABSENT, Record, find
from sdgad_schemas.settings.labels import LabelSettings

_FEED = "is missing; if such records are all fraud, as chargebacks are, give --labels-are-fraud"
_NAMED = "is missing; --labels-are-fraud does not apply, since --label-fields names this field"
_CASE = "is not read as the label, since its case differs; name it in --label-fields label=FIELD"


class AbsentLabelRule:
    """`names` are those that the label may have. Taken for fraud, a misspelling would poison."""

    def __init__(self, settings: LabelSettings, names: Sequence[str]) -> None:
        self._names = names
        self._is_fraud = settings.fraud_if_absent
        cases = (case(name) for name in names for case in (str.lower, str.title, str.upper))
        self.near_misses = [name for name in dict.fromkeys(cases) if name not in names]
        problem = _FEED
        if "label" in settings.named():
            problem = _NAMED if settings.labels_are_fraud else "is missing"
        self._missing = Fault("bad_label", names[0], problem)

    def fill(self, labels: NDArray[np.float64], records: Sequence[Record]) -> dict[int, Fault]:
        """Sets the labels of those that are fraud by their absence. The rest of them are faults."""
        faults = {}
        for row in np.flatnonzero(np.isnan(labels)).tolist():
            if _first_in(records[row], self._names):
                continue
            if name := _first_in(records[row], self.near_misses):
                faults[row] = Fault("bad_label", name, _CASE)
            elif self._is_fraud:
                labels[row] = 1
            else:
                faults[row] = self._missing
        return faults


def _first_in(record: Record, names: Sequence[str]) -> str | None:
    return next((name for name in names if find(record, name) is not ABSENT), None)
