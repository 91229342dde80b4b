"""The simulator, fitting and evaluation."""

__all__: list[str] = []
