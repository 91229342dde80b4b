"""Requests to the workers. Each is a tombstone whose kind header holds a word and a number."""

import re

from sdgad_io.kafka.records import KIND_HEADER, Outgoing
from sdgad_io.rows import Kind

_MARK = re.compile(rb"(forget|probe) (-?\d{1,19})")


def are_heeded(topic: str) -> bool:
    """On a site's own inputs and a predecessor's. No header lets a user's payment go unscored."""
    return topic.endswith((".interactions", ".erasures"))


def request(topic: str, kind: Kind, number: int, timestamp: int = 0) -> Outgoing:
    """It goes where `replay` writes, so that it follows what was replayed before it."""
    mark = f"{kind.name.lower()} {number}".encode()
    return Outgoing(topic, None, partition=0, headers={KIND_HEADER: mark}, timestamp=timestamp)


def requested(mark: bytes) -> tuple[Kind, int] | None:
    """The number is the node to forget, or the probe's id."""
    if (match := _MARK.fullmatch(mark)) and -(2**63) <= (number := int(match[2])) < 2**63:
        return Kind[match[1].decode().upper()], number
    return None
