"""Lengths of time as people type them, such as `30d` or `1.5 hours`."""

import re

from sdgad_schemas.errors import UserError

_DURATION = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([a-z]+)")
_SECONDS = {
    spelling: seconds
    for seconds, names in {
        1: ("s", "second"),
        60: ("min", "minute"),
        3600: ("h", "hour"),
        86_400: ("d", "day"),
        604_800: ("w", "week"),
    }.items()
    for spelling in (*names, f"{names[-1]}s")
}
_LONGEST = 1000 * 365 * 86_400  # seconds: more than lies between any two times


def microseconds(flag: str, text: str, *, brief: bool = False, zero: bool = False) -> int:
    """`6m` could be months, so only a period that is `brief` by nature takes it as minutes."""
    units = _SECONDS | {"m": 60} if brief else _SECONDS
    word = text.strip().lower()
    match = _DURATION.fullmatch("0s" if word == "0" else word)
    if not match or match[2] not in units:
        raise UserError(
            f"{flag} takes a number and a unit (s, min, h, d or w), such as "
            f"{'1h' if brief else '30d'}; found {text!r}."
        )
    length = round(min(float(match[1]) * units[match[2]], _LONGEST) * 1_000_000)
    if not (length or zero):
        raise UserError(f"{flag} must be more than zero; found {text!r}.")
    return length
