"""The model registry: bundles, and the pointers to those in use, on one compacted topic."""

from sdgad_io.registry.editing import RegistryEdit, edit
from sdgad_io.registry.reading import Registry

__all__ = ["Registry", "RegistryEdit", "edit"]
