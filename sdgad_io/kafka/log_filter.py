"""Keeps repeats and secrets out of what the Kafka clients log."""

import logging
import re
import threading

_QUIET_FOR = 30.0  # seconds
_NUMBER = re.compile(r"\d+")
# The body, and then the HTTP status. With a status of -1 there was none, and curl gives the cause.
_TOKEN_RESPONSE = re.compile(r'(OIDC token from "[^"]*"): (?!.*\(-1\)$).*?( \(\d+\))?$', re.DOTALL)


def redact_token_response(record: logging.LogRecord) -> bool:
    """librdkafka logs the body of a token endpoint's refusal, which could quote the secret."""
    record.msg, record.args = _TOKEN_RESPONSE.sub(r"\1\2", record.getMessage()), ()
    return True


class RepeatedLineFilter(logging.Filter):
    """Drops a line that differs only in its numbers from one passed in the last half minute.

    While a broker is away, its clients log every attempt to reach it: hundreds of lines a second.
    """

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
