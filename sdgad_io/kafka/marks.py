"""Requests to the workers. Each is a tombstone whose kind header holds a word and a number."""

import re

from sdgad_io.kafka.records import KIND_HEADER, Outgoing
from sdgad_io.rows import Kind

_MARK = re.compile(rb"(forget|probe) (-?\d{1,19})")
_IF_JOINED = b" unless bipartite"


def are_heeded(topic: str) -> bool:
    """On a site's own inputs and a predecessor's. No header lets a user's payment go unscored."""
    return topic.endswith((".interactions", ".erasures"))


def request(
    topic: str, kind: Kind, number: int, timestamp: int = 0, if_joined: bool = False
) -> Outgoing:
    """It goes where `replay` writes, so that it follows what was replayed before it.

    `if_joined` keeps it from --bipartite sites, on which that number is another account.
    """
    mark = f"{kind.name.lower()} {number}".encode() + _IF_JOINED * if_joined
    return Outgoing(topic, None, partition=0, headers={KIND_HEADER: mark}, timestamp=timestamp)


def requested(mark: bytes, bipartite: bool) -> tuple[Kind, int] | None:
    """The number is the node to forget, or the probe's id."""
    if not bipartite:
        mark = mark.removesuffix(_IF_JOINED)
    if (match := _MARK.fullmatch(mark)) and -(2**63) <= (number := int(match[2])) < 2**63:
        return Kind[match[1].decode().upper()], number
    return None
