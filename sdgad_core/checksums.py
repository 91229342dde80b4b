"""Binary values as they are stored: a format byte, the content, and the checksum of both."""

from xxhash import xxh3_64_digest

CHECKSUM_BYTES = 8


def sealed(value: bytes | bytearray) -> bytes:
    return b"".join([value, xxh3_64_digest(value)])


def unsealed(value: bytes) -> memoryview:
    """Raises `ValueError` for one that has changed."""
    content = memoryview(value)[:-CHECKSUM_BYTES]
    if xxh3_64_digest(content) != value[-CHECKSUM_BYTES:]:
        raise ValueError("it does not match its checksum")
    return content
