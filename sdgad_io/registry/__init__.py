"""The registry: bundles and policies, and the pointers to those in use, on compacted topics."""

from sdgad_io.registry.editing import RegistryEdit, edit
from sdgad_io.registry.reading import Registry

__all__ = ["Registry", "RegistryEdit", "edit"]
