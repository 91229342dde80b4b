"""Times and numbers as people spell them, alone on a topic and in a file's column."""

import json
import os
from datetime import UTC, datetime
from threading import Thread

import pyarrow as pa
import pytest

from sdgad_io.files import read_messages, write_table
from sdgad_io.files.formats import csv_table, json_table, parquet_sizes
from sdgad_io.files.label_file import LabelFile
from sdgad_io.files.reading import FileReader
from sdgad_io.progress import silent
from sdgad_io.values import parsing
from sdgad_io.values.columns import ColumnReader, layout_of, to_rows
from sdgad_io.values.hashing import hash_words
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import FileSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping


def at(month, day, *clock):
    return int(datetime(2026, month, day, *clock, tzinfo=UTC).timestamp()) * 10**6


NOON = at(3, 4, 12)


def on_a_topic(value, **settings):
    """The event's time, or else its fault."""
    mapping = InputMapping(**settings)
    columns = {"id": ["1"], "src": ["a"], "dst": ["b"], "time": [value]}
    rows, faults = to_rows(columns, mapping, layout_of(mapping, 1), str)
    return faults[0].problem if faults else int(rows.events["time"][0])


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    for module in (csv_table, json_table, parquet_sizes):
        monkeypatch.setattr(module, "PAGE_ROWS", 2)


def read(path, field="time", **settings):
    mapping = InputMapping(**settings)
    parts = FileReader(path, mapping, FileSettings(), False).parts(layout_of(mapping, 1), silent)
    return [value for part in parts for value in part.rows.events[field].ravel().tolist()]


def with_times(path, times):
    write_table(pa.table({"src": ["a"] * len(times), "dst": times, "time": times}), path)
    return path


def amounts(tmp_path, delimiter, cells):
    rows = [("src", "dst", "time", "amount"), *(("a", "b", "1", cell) for cell in cells)]
    (path := tmp_path / "a.csv").write_text("".join(delimiter.join(row) + "\n" for row in rows))
    return read(path, "numeric", numeric={"amount": "amount"})


@pytest.mark.parametrize(
    "spelling",
    [
        "4 Mar 2026 12:00",
        "04-MAR-26 12.00.00.000000 PM",
        "4th March 2026 at 12pm",
        "04MAR2026:12:00:00",
        "04/Mar/2026:13:00:00 +0100",
        "Mar 4, 2026 1:00 PM +01:00",
        "March 4, 2026, 12:00\N{NARROW NO-BREAK SPACE}p.m.",
        "Mar 4 2026 12:00AM -12:00",
        "Wed, 04 Mar 2026 12:00:00 GMT",
        "Wed, 4 Mar 2026 07:00:00 -0500 (EST)",
        "Wed Mar  4 13:00:00 CET 2026",
        "Wed Mar 04 2026 13:00:00 GMT+0100 (Central European Standard Time)",
        "04.03.2026 12:00",
        "4. 3. 2026 12:00",
        "20260304T120000Z",
        "20260304 12:00:00",
        "20260304120000",
        "202603041200",
        20260304120000,
        "2026.03.04 12:00",
        "2026-3-4 9:00 -3",
        "2026-03-04t12:00:00z",
        "2026-03-04T13:00:00+0100",
        "2026-03-04 13:00:00 GMT+1",
        "2026-03-04 08:30:00 -0330",
        "2026-03-04 12:00:00 +0000 UTC",
        "2026-03-04T13:00+01:00[Europe/Paris]",
        "2026-03-04 01:00:00.000000 PM +01:00",
    ],
)
def test_noon_in_other_spellings(spelling):
    assert on_a_topic(spelling) == NOON


@pytest.mark.parametrize(
    ("value", "settings", "expected"),
    [
        ("1772625600,5", {}, NOON + 500_000),
        ("1.772.625.600", {}, NOON),
        ("2026-03-04 12:00:00,5", {}, NOON + 500_000),
        ("04.03.2026 12:00:00,5", {}, NOON + 500_000),
        ("2026-03-04 12.30", {}, at(3, 4, 12, 30)),
        ("2026-03-04T12:00:00.123456789Z", {}, NOON + 123_456),
        ("4 Mar 2026 12:00:00.123456789", {}, NOON + 123_456),
        (NOON * 1000 + 123_456_999, {"time_unit": "ns"}, NOON + 123_456),
        (str(NOON * 1000 + 123_456_999), {"time_unit": "ns"}, NOON + 123_456),
        ("20260304120000500", {"time_unit": "ms"}, NOON + 500_000),
        ("20260304120000", {"time_unit": "us"}, 20260304120000),
        ("25/03/2026", {}, at(3, 25)),
        ("3/25/2026 1:05 PM", {}, at(3, 25, 13, 5)),
        ("03/03/2026", {}, at(3, 3)),
        ("03/04/2026", {"date_order": "dmy"}, at(4, 3)),
        ("3/4/26", {"date_order": "mdy"}, at(3, 4)),
        ("03.04.2026", {"date_order": "mdy"}, at(3, 4)),
    ],
)
def test_fractions_units_and_orders(value, settings, expected):
    assert on_a_topic(value, **settings) == expected


@pytest.mark.parametrize(
    ("value", "settings", "problem"),
    [
        ("03/04/2026", {}, "give --date-order dmy or mdy"),
        ("25/03/26", {}, "give --date-order dmy or mdy"),
        ("03.25.2026", {}, "read as --date-order dmy"),
        ("25/03/2026", {"date_order": "mdy"}, "read as --date-order mdy"),
        ("31/02/2026", {}, "does not exist"),
        ("20260231120000", {}, "does not exist"),
        ("2026-03-04 13:00 AM", {}, "AM or PM"),
        ("2026-03-04 12:00 IST", {}, "write an offset"),
        ("2026-03-04 12:00 Europe/Paris", {}, "write an offset"),
        ("4 Okt 2026", {}, "not in English"),
        ("2026-03-04+01:00", {}, "neither"),
        ("4 Mar 12:00", {}, "neither"),
        ("12:00:00,5", {}, "neither"),
        (NOON // 1000, {}, "give --time-unit ms"),
        (NOON, {"time_unit": "ms"}, "give --time-unit us"),
        (NOON * 1000, {}, "give --time-unit ns"),
    ],
)
def test_a_time_is_never_guessed(value, settings, problem):
    assert problem in on_a_topic(value, **settings)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("doubtful", "telling", "expected"),
    [
        ("03/04/2026", "25/04/2026", at(4, 3)),
        ("03/04/2026", "04/25/2026", at(3, 4)),
        ("03.04.2026", "04.25.2026", at(3, 4)),
    ],
)
def test_a_later_page_shows_day_from_month(tmp_path, ending, doubtful, telling, expected):
    path = with_times(tmp_path / f"a.{ending}", [doubtful] * 4 + [telling])
    assert read(path) == [expected] * 4 + [at(4, 25)]


def test_replayed_dates_mean_the_same_without_their_column(tmp_path):
    path = with_times(tmp_path / "a.csv", ["03/04/2026", "25/04/2026"])
    (messages,) = read_messages(path, InputMapping())
    assert [on_a_topic(json.loads(text)["time"]) for _, text in messages] == [at(4, 3), at(4, 25)]


def test_replay_keeps_every_nanosecond(tmp_path):
    path = with_times(tmp_path / "a.csv", [str(count := NOON * 1000 + 999)])
    [[(_, text)]] = read_messages(path, InputMapping(time_unit="ns"))
    assert json.loads(text)["time"] == count


@pytest.mark.parametrize(
    ("order", "last", "expected"), [(None, "25/04/2026", 1), ("mdy", "01/01/2026", 0)]
)
def test_the_latest_label_follows_the_lists_date_order(tmp_path, order, last, expected):
    rows = f"id,label,labeled_at\nc,1,\nd,1,\na,1,03/04/2026\na,0,04/03/2026\nb,1,{last}\n"
    (path := tmp_path / "a.csv").write_text(rows)
    verdicts = LabelFile(path, InputMapping(date_order=order), LabelSettings()).verdicts
    assert verdicts.labels[verdicts.ids == hash_words(["a"])] == expected


def test_a_pipe_is_not_read_twice(tmp_path):
    """It is longer than the first reader has taken by the time that it wants to look ahead."""
    os.mkfifo(path := tmp_path / "a.csv")
    rows = "src,dst,time,note\n" + f"a,b,03.04.2026,{'x' * 2000}\n" * 200
    Thread(target=path.write_text, args=[rows], daemon=True).start()
    assert read(path) == [at(4, 3)] * 200


@pytest.mark.parametrize(
    ("times", "unit", "message"),
    [
        (["03/04/2026"] * 3, "s", "line 2: time leaves .* --date-order"),
        (["25/04/2026", "03/04/2026", "04/25/2026"], "s", "line 4: .* --date-order dmy"),
        (["1772625600", "1772629200"], "ms", "1970-01-21 in --time-unit ms. Give --time-unit s"),
        (["1772625600000"], "us", "Give --time-unit ms"),
        (["46085.5", "46086"], "s", "a spreadsheet's day numbers"),
        (["20260304", "20260305"], "s", "dates without separators"),
        (["1.70409E+12", "1.7041E+12"], "ms", "line 2: time has lost its last digits"),
        (["1,70E+12"], "s", "line 2: time has lost its last digits"),
        (["1.70409e+09"], "s", "line 2: time has lost its last digits"),
    ],
)
def test_a_column_of_times_in_doubt_is_refused(tmp_path, times, unit, message):
    with pytest.raises(UserError, match=message):
        read(with_times(tmp_path / "a.csv", times), time_unit=unit)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["1772625600", "1772625600", "5"], [1772625600_000] * 2 + [5000]),
        (["1970-01-21"], [20 * 86_400 * 10**6]),
    ],
)
def test_times_may_still_count_from_any_start(tmp_path, times, expected):
    assert read(with_times(tmp_path / "a.csv", times), time_unit="ms") == expected


@pytest.mark.parametrize("times", [["1.7e+09", "1700000001"], ["1.7040672E9", "1.7041536E9"]])
def test_an_exponent_that_loses_nothing_is_read(tmp_path, times):
    assert read(with_times(tmp_path / "a.csv", times)) == [float(time) * 10**6 for time in times]


def test_a_list_of_labels_is_refused_with_its_times_cut_short(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,label,labeled_at\na,1,\na,0,1.70409E+12\n")
    with pytest.raises(UserError, match="line 3: labeled_at has lost its last digits"):
        LabelFile(path, InputMapping(time_unit="ms"), LabelSettings())


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", ["5.870", "7", "1.2340"], pytest.approx([5.87, 7, 1.234])),
        (",", ["5.870", "7"], pytest.approx([5.87, 7])),
        ("\t", ["1,234", "7", "12,5"], [1.234, 7, 12.5]),
        ("\t", ["1,234", "7", "12.5"], [1234, 7, 12.5]),
        (";", ["1,234", "7", "12.5"], [1234, 7, 12.5]),
        (";", ["1.234", "7", "1.234,5"], [1234, 7, 1234.5]),
        (";", ["1.234", "1.234.567"], [1234, 1234567]),
        (";", ["\N{MINUS SIGN}1,5", "1,5E+03"], [-1.5, 1500]),
        (",", ["1 234.5", "1'234.50", "1 234"], [1234.5, 1234.5, 1234]),
    ],
)
def test_any_page_shows_a_columns_decimal_mark(tmp_path, delimiter, cells, expected):
    assert amounts(tmp_path, delimiter, cells) == expected


def test_a_column_cannot_have_both_decimal_marks(tmp_path):
    with pytest.raises(UserError, match=r"line 4: amount has another decimal mark.*'12,5'"):
        amounts(tmp_path, "\t", ["0.5", "1,234", "12,5"])


def test_a_number_alone_is_read_where_it_has_one_meaning():
    reader = ColumnReader({"amount": ["12,5", "1.234,5", "1,234.5", "1.234", "1,234", "1,2,3"]})
    assert reader.numbers("amount")[:4].tolist() == [12.5, 1234.5, 1234.5, 1.234]
    assert list(reader.faults) == [4, 5]
    assert parsing.label("1,0") == 1
