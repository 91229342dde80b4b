"""Neighborhoods and the SDGAD model: arrays in, arrays out."""

__all__: list[str] = []

from sdgad_core import sources  # noqa: F401 (it must see the files before any of them is loaded)
