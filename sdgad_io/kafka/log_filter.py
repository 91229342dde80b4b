"""While a broker is away, its clients log every attempt to reach it: hundreds of lines a second."""

import logging
import re
import threading

_QUIET_FOR = 30.0  # seconds
_NUMBER = re.compile(r"\d+")


class RepeatedLineFilter(logging.Filter):
    """Drops a line that differs only in its numbers from one passed in the last half minute."""

    def __init__(self) -> None:
        super().__init__()
        self._passed_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        line, now = _NUMBER.sub("", record.getMessage()), record.created
        with self._lock:
            self._passed_at = {k: at for k, at in self._passed_at.items() if now - at < _QUIET_FOR}
            if line in self._passed_at:
                return False
            self._passed_at[line] = now
            return True
