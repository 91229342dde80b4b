"""The stream roles: sequencer, neighborhoods and scorer."""

__all__: list[str] = []
