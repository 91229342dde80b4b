"""Messages, the input mapping and settings: what users build on."""

__all__: list[str] = []
