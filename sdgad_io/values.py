"""What one value of a user's record means. Files and topics both read values here.

Each function raises `ValueError` with words that follow the field's name. They never repeat the
value, which may end up in a log.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from schemas.mapping import TimeUnit
from sdgad_core.layout import DAY, SECOND

MAX_TEXT = 1024
MAX_NUMBER = float(np.finfo(np.float32).max)
UNITS: dict[TimeUnit, int] = {"d": DAY, "s": SECOND, "ms": SECOND // 1000, "us": 1}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = _EPOCH.replace(tzinfo=None)
_MICROSECOND = timedelta(microseconds=1)
# Within these years a float64 holds every microsecond.
EARLIEST = (datetime(1700, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND
LATEST = (datetime(2250, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
_YEAR_FIRST = re.compile(r"\d{4}[-/]")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_TRUTH = {"true": 1.0, "false": 0.0}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _MISSING
    return bool(value is None or value != value)


def text(value: Any) -> str:
    """An id or a category: `7` is "7", "007" stays "007", and a missing one is empty."""
    if value is None or value != value:
        return ""
    if isinstance(value, dict | list | bytes):
        raise ValueError("is neither text nor a number")
    result = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if len(result) > MAX_TEXT:
        raise ValueError(f"is longer than {MAX_TEXT} characters")
    return result


def number(value: Any) -> float:
    """A numeric feature; NaN where it is missing."""
    if isinstance(value, str):
        word = value.strip().lower().replace("\N{MINUS SIGN}", "-")
        value = None if word in _MISSING else _TRUTH.get(word, word)
    try:
        result = math.nan if value is None else float(value)
    except OverflowError:
        result = math.inf
    except (TypeError, ValueError):
        hint = "; write it as in 1234.5" if isinstance(value, str) and "," in value else ""
        raise ValueError(f"is not a number{hint}") from None
    if abs(result) > MAX_NUMBER:
        raise ValueError(f"is infinite or beyond {MAX_NUMBER:.1e}")
    return result + 0.0


def label(value: Any) -> float:
    """1 or 0; NaN where it is unknown."""
    try:
        result = number(value)
    except ValueError:
        result = math.inf
    if result not in (0, 1) and not math.isnan(result):
        raise ValueError("is not 1, 0, true, false or empty")
    return result


def time(value: Any, unit: TimeUnit) -> int:
    """Microseconds since 1970, from ISO 8601 (UTC when it has no zone) or a number of `unit`."""
    if isinstance(value, str):
        value = _parse_time(value.strip())
    if value is None or value != value:
        raise ValueError("is missing")
    if isinstance(value, date):
        at = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        result = since_epoch(at)
        if not EARLIEST <= result <= LATEST:
            raise ValueError("is outside the years 1700 to 2250")
        return result
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise ValueError("is neither ISO 8601 nor a number")
    if not EARLIEST / UNITS[unit] <= value <= LATEST / UNITS[unit]:
        raise ValueError(f"is outside the years 1700 to 2250 in --time-unit {unit}")
    return round(float(value) * UNITS[unit])


def iso_times(words: Sequence[str]) -> list[int]:
    """`time` for many plain ISO 8601 times at once. It raises for anything else."""
    if not all(isinstance(word, str) and word[4:5] == "-" for word in words):
        raise ValueError("is not ISO 8601")
    result = list(map(since_epoch, map(datetime.fromisoformat, words)))
    if min(result) < EARLIEST or max(result) > LATEST:
        raise ValueError("is outside the years 1700 to 2250")
    return result


def iso_time(microseconds: int) -> str:
    return moment(microseconds).isoformat().replace("+00:00", "Z")


def moment(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def since_epoch(at: datetime) -> int:
    return (at - (_EPOCH if at.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND


def _parse_time(word: str) -> datetime | float | None:
    if not word:
        return None
    if _YEAR_LAST.match(word):
        raise ValueError("leaves day and month in doubt; write it as ISO 8601, as in 2026-03-04")
    try:
        if not _YEAR_FIRST.match(word):
            return float(word)
        # Warehouses write `2026-03-04 12:00:00 UTC`, and some locales `2026/03/04`.
        return datetime.fromisoformat(word.upper().replace("/", "-").replace(" UTC", "Z"))
    except ValueError:
        raise ValueError("is neither ISO 8601 nor a number") from None
