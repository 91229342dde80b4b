"""A column of codes with thousands marks is named, since it matches no other spelling."""

import pytest

from sdgad_io.files import read_messages
from sdgad_schemas.settings.mapping import InputMapping


@pytest.mark.parametrize(
    ("code", "warnings"),
    [("5,411", 1), ("5.411", 1), ("5\N{NO-BREAK SPACE}411", 1), ("5411", 0), ("1.10", 0)],
)
def test_thousands_marks_in_a_category_are_named(tmp_path, caplog, code, warnings):
    (path := tmp_path / "events.csv").write_text(f'id,src,dst,time,mcc\n1,a,b,1,"{code}"\n')
    list(read_messages(path, InputMapping(categorical={"mcc": "mcc"})))
    assert caplog.text.count(f"mcc has codes such as {code!r}") == warnings
