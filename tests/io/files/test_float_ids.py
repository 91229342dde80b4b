"""A file in which pandas wrote ids as floats, on its way to a topic."""

import json

import pytest

from sdgad_io.files.messages import read_messages
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.mapping import InputMapping

ROWS = "id,src,dst,time\n" + "".join(f"{n}.0,17.0,007.0,1\n" for n in range(9))


def published(tmp_path, rows, whole_ids):
    (path := tmp_path / "history.csv").write_text(rows)
    (messages,) = read_messages(path, InputMapping(), whole_ids=whole_ids)
    return [(key, json.loads(value)) for key, value in messages]


def test_whole_ids_are_published_as_if_the_file_had_them(tmp_path):
    whole = ROWS.replace(".0,17.0", ",17")
    assert published(tmp_path, ROWS, True) == published(tmp_path, whole, None)


def test_floats_can_stay_so_that_stored_accounts_do_not_move(tmp_path):
    assert {record["src"] for _, record in published(tmp_path, ROWS, False)} == {"17.0"}


def test_the_user_is_asked_where_it_could_be_either(tmp_path):
    with pytest.raises(UserError, match=r"src holds floats.* --whole-ids if your topics say 17,"):
        published(tmp_path, ROWS, None)
