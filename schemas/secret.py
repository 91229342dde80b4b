"""A setting that must never print."""


class Secret:
    """It is not a `str`, so no log, message or traceback can show it by accident."""

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "<secret>"
