"""A setting that must never print."""

from pathlib import Path


class Secret:
    """It is not a `str`, so no log, message or traceback can show it by accident."""

    def __init__(self, text: str) -> None:
        self._text = text

    @classmethod
    def read(cls, path: Path) -> "Secret":
        """Without the line ending that an editor or `echo` leaves. Spaces are part of it."""
        try:
            text = path.read_text(encoding="utf-8-sig").rstrip("\n")
        except UnicodeDecodeError:
            raise ValueError("it is not text in UTF-8") from None  # the original quotes a byte
        except OSError as error:
            raise ValueError(error.strerror) from None
        if not text:
            raise ValueError("it is empty")
        return cls(text)

    def reveal(self) -> str:
        return self._text

    def __bool__(self) -> bool:
        return bool(self._text)

    def __repr__(self) -> str:
        return "<secret>"
