import pytest

from sdgad_io.site.versioned import VersionedRecord, decode_versioned
from sdgad_schemas.errors import UserError


class Note(VersionedRecord):
    text: str


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (b'{"version": 2, "text": 7}', "has format 2; this version reads 1"),
        (b'{"version": 1, "text": 7}', "is damaged"),
        (b'{"version": 1, "text": "\xff"}', "is damaged"),
        (b'{"version": 1, "more": ' + b"[" * 100_000, "is damaged"),
    ],
    ids=["newer", "mistyped", "not-utf8", "deep"],
)
def test_a_newer_or_damaged_record_gives_one_message(value, problem):
    with pytest.raises(UserError, match=f"^A note {problem}"):
        decode_versioned(value, Note, 1, "A note")
