"""How a payment that `serve` has answered tells the stream so: in its kind header."""

from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sdgad_core.events.windows import Window
from sdgad_schemas.messages.decisions import Decision

MAX_ANSWER_BYTES = 32_768

_SERVED = b"served "
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Decision).decode


class ServedHeader(NamedTuple):
    answer: bytes  # a `Decision`
    windows: tuple[Window, ...]  # its policy's, which the state is to keep


def served_header(decision: Decision, windows: tuple[Window, ...] = ()) -> bytes:
    answer = _encode(replace(decision, windows={}))
    if len(answer) > MAX_ANSWER_BYTES:
        rules = [decision.rule] if decision.rule else []
        answer = _encode(replace(decision, windows={}, rules=rules, reasons=[]))
    return b"%s%s %s" % (_SERVED, _encode(windows), answer)


def parse_served(header: bytes) -> ServedHeader | None:
    if not header.startswith(_SERVED):
        return None
    _, windows, answer = [*header.split(b" ", 2), b""][:3]
    return ServedHeader(answer, _windows(windows)) if len(answer) <= MAX_ANSWER_BYTES else None


def read_answer(answer: bytes) -> Decision | None:
    """A payment whose header is damaged is decided like any other."""
    try:
        decision: Decision = _decode(answer)
    except (ValueError, RecursionError):
        return None
    return decision


@lru_cache(maxsize=16)
def _windows(text: bytes) -> tuple[Window, ...]:
    try:
        return msgspec.json.decode(text, type=tuple[Window, ...])
    except ValueError:
        return ()
