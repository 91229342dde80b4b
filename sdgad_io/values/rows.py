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
    endpoints: Objects  # [N, len(Layout.roles)] of str
    categories: Objects  # [N, C] of str, empty where missing
    passthrough: Objects  # [N] of bytes: a JSON object
