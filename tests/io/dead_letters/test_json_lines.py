"""What a resubmission's value is made of."""

import json

import pytest

from sdgad_io.dead_letters.json_lines import read_mended, to_line
from sdgad_io.dead_letters.letters import DeadLetter, RecordOrigin
from sdgad_io.dead_letters.resubmitting import with_id
from sdgad_io.values.json_records import parse, to_columns
from sdgad_schemas.errors import UserError

ORIGIN = RecordOrigin("bank", 1, 7)


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (b'{"amount": 1.10} \n', "id"),
        (b'{"id": null, "amount": NaN}', "id"),
        (b'\xef\xbb\xbf{"id": ""}', "id"),
        (b'{"meta": {"channel": "web"}}', "meta.id"),
    ],
)
def test_an_event_without_an_id_keeps_the_name_of_its_first_place(value, field):
    named = with_id(value, field, ORIGIN)
    assert named.startswith(value.rstrip()[:-1])
    assert to_columns(parse([named])[0], [field]) == {field: ["bank:1:7"]}


@pytest.mark.parametrize(
    "value", [b'{"id": 0}', b"\x00\x01}", b"[{}]", b"{}", b'{"schema": {}, "payload": {"a": 1}}']
)
def test_any_other_value_is_left_alone(value):
    assert with_id(value, "id", ORIGIN) == value


def test_listed_lines_give_back_the_same_bytes(tmp_path):
    values = [b"", b"\xff\x00", b"\x00\x01", "\ufeffé\u2028\r\n".encode(), b'{"a": 1.10}']
    letters = [DeadLetter(0, n, 0, "r", "e", ORIGIN, None, v, False) for n, v in enumerate(values)]
    file = tmp_path / "letters.jsonl"
    lines = [*map(to_line, letters), "", '{"letter": "1:0", "value": {"a": 1.10}}']
    file.write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert list(read_mended(file).values()) == [*values, b'{"a": 1.10}']


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"letter": "0:1"}, "either"),
        ({"letter": "0:1", "value": "a", "value_base64": "YQ=="}, "either"),
        ({"letter": "0:1", "value": 7}, "text or an object"),
        ({"letter": "0:1", "value_base64": "?"}, "base64"),
        ({"letter": "0:0", "value": "a"}, "twice"),
        ({"value": "a"}, "letter"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    file = tmp_path / "letters.jsonl"
    file.write_text(f'{{"letter": "0:0", "value": "a"}}\n{json.dumps(line)}\n')
    with pytest.raises(UserError, match=f"line 2 .*{cause}"):
        read_mended(file)
