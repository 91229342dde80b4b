"""Events beside the text that their hashes stand for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sdgad_core.events.columnar import Columnar
from sdgad_core.events.layout import Records

Objects = NDArray[np.object_]


@dataclass(frozen=True)
class Rows(Columnar):
    events: Records  # [N] of Layout.event
    ids: Objects  # [N] of str
    endpoints: Objects  # [N, 2] of str; a missing payee is empty
    categories: Objects  # [N, C] of str, empty where missing
    entities: Objects  # [N, len(Layout.entities)] of str, likewise
    passthrough: Objects  # [N] of bytes: a JSON object


def last_four(values: Objects) -> Objects:
    """All that may be shown of an entity's values, which can be card numbers."""
    return np.array([value[-4:] for value in values.tolist()], object)
