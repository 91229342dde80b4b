"""A list's file, as editors and spreadsheets save it."""

from contextlib import suppress
from random import Random

import pytest

from sdgad_io.policies.list_files import as_line, read_values
from sdgad_io.policies.lists import cleaned
from sdgad_schemas.errors import UserError

PIECES = [*'a7é,;\t"# \ufeff\u2028\x0c\x85\\=', "1E+5", '""', "# "]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "list.txt").write_bytes(content)
        return read_values(file)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "007\nzoë\n#9",
        "007\r\nzoë\r\n#9\r\n\r\n",
        "007\rzoë\r#9\r",
        '"007"\n"zoë"\n"#9"\n""\n',
        "007;;\nzoë;;\n#9;;\n;;\n",
        "# Mules, by hand\n\n 007\t\nzoë\xa0\n#9\n007\n",
    ],
)
def test_every_spelling_has_the_same_values(read, text, encoding):
    assert read(text.encode(encoding)) == {"007", "zoë", "#9"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a7\na8,mule\n", "line 2: 'a8,mule' is not one value"),
        (b'a7\n"a8\n', "line 2: .* is not one value"),
        (b"4.11111E+15\n", "line 1: a spreadsheet has rounded"),
        (b"a7\n4,11111E+15\n", "line 2: a spreadsheet has rounded"),
        ("zoë\n".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_any_value_is_read_back_as_it_was_written(read):
    random = Random(0)
    values = cleaned("".join(random.choices(PIECES, k=random.randint(1, 4))) for _ in range(3000))
    assert read("".join(map(as_line, sorted(values))).encode()) == values


def test_any_bytes_are_values_or_are_refused(read):
    random, pieces = Random(0), [*map(str.encode, PIECES), b"\n", b"\r", b"\0", b"\xff\xfe"]
    for _ in range(500):
        with suppress(UserError):
            values = read(b"".join(random.choices(pieces, k=random.randrange(9))))
            assert read("".join(map(as_line, sorted(values))).encode()) == values
