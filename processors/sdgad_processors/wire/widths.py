"""A site gains fields at one batch, so frames and blocks of ids say how many they have."""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from sdgad_core.events.layout import Layout
from sdgad_core.events.windows import Window
from sdgad_schemas.settings.mapping import MAX_CATEGORICAL, MAX_ENTITIES, MAX_NUMERIC

Widths = tuple[
    Annotated[int, Meta(ge=0, le=MAX_NUMERIC)],
    Annotated[int, Meta(ge=0, le=MAX_CATEGORICAL)],
    Annotated[int, Meta(ge=0, le=MAX_ENTITIES)],
]


@lru_cache(maxsize=64)
def resized(layout: Layout, widths: Widths, windows: tuple[Window, ...] = ()) -> Layout:
    """Enough to read rows of these widths. Its fields have no names."""
    numeric, categorical, entities = (("",) * width for width in widths)
    return replace(
        layout, numeric=numeric, categorical=categorical, entities=entities, windows=windows
    )
