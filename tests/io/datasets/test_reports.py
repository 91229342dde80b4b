"""Which labels of a file become reports, and when. Times are in days."""

import pytest

from sdgad_core.events.layout import DAY
from sdgad_io.datasets import reports as reporting
from sdgad_io.files.dataset import Dataset
from sdgad_io.files.event_file import EventFile
from sdgad_io.values.columns import layout_of
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings

HEADER = "id,src,dst,time,label\n"
EVENTS = HEADER + "a,x,y,1,1\nb,x,y,2,0\nc,x,,3,\n"


@pytest.fixture(params=[2, 100])
def find(request, tmp_path, monkeypatch):
    """Each report as `ID=LABEL@DUE`, and the notes. Training must get the same reports."""
    monkeypatch.setattr(reporting, "_CHUNK", request.param)

    def find(events=EVENTS, listed=None, delay=None, name="list.csv", trains=True):
        (file := tmp_path / "events.csv").write_text(events)
        (labels := tmp_path / name).write_text(listed or "")
        given = MappingSettings(time_unit="d", label_delay=delay)
        dataset = Dataset(file, given.resolve(), given, layout_of(given.resolve(), 1))
        arguments = None if listed is None else labels, LabelSettings()
        with dataset.reported(*arguments, EventFile) as data:
            ids, (reports, rows) = next(data.file.ids()).to_pylist(), data.found
        if trains:
            with dataset.labelled(*arguments) as labelled:
                assert labelled.source.reports.tobytes() == reports.tobytes()
        facts = zip(rows, reports[["fraud", "due"]].tolist(), strict=True)
        found = [f"{ids[row]}={fraud:d}@{due // DAY}" for row, (fraud, due) in facts]
        return " ".join(found), " ".join(data.notes)

    return find


@pytest.mark.parametrize(
    ("listed", "delay", "expected"),
    [
        (None, None, ""),
        (None, "7d", "a=1@8"),
        (None, "0", "a=1@1"),
        ("id\nc\n", None, ""),
        ("id\nc\n", "7d", "a=1@8 c=1@10"),
        ("id,labeled_at\nb,20\nc,4\n", None, "c=1@4 b=1@20"),
        ("id,labeled_at\nb,\nc,4\n", None, "c=1@4"),
        ("id,labeled_at\nb,\nc,4\n", "7d", "c=1@4 a=1@8 b=1@9"),
        ("id,label,labeled_at\nc,0,6\nc,,7\nc,1,5\nb,0,5\n", None, "c=1@5 c=0@6"),
        ("id,label,labeled_at\nc,1,5\nc,0,5\n", None, "c=1@5 c=0@5"),
        ("id,label\na,0\n", "7d", "a=1@8 a=0@8"),
    ],
)
def test_a_label_is_a_report_from_when_it_is_known(find, listed, delay, expected):
    assert find(listed=listed, delay=delay)[0] == expected


@pytest.mark.parametrize(
    ("events", "listed", "delay", "expected"),
    [
        (EVENTS, "id,label,labeled_at\nc,0,5\nc,1,6\n", None, "c=1@6"),
        (EVENTS, "id,label,labeled_at\nc,0,5\nc,1,\n", None, ""),
        (HEADER + "a,x,y,1,0\na,x,y,2,1\na,x,y,3,0\n", None, "1d", "a=1@3 a=0@4"),
        (HEADER + "a,x,y,1,0\na,x,y,2,1\n", "id,labeled_at\na,1\n", "5d", "a=1@1 a=1@2 a=1@7"),
        (HEADER + "a,x,y,1,1\na,z,y,2,0\n", None, "1d", "a=1@2"),
    ],
)
def test_an_honest_label_is_one_only_after_a_fraud(find, events, listed, delay, expected):
    assert find(events, listed, delay)[0] == expected


def test_a_label_dated_before_its_payment_is_known_only_after_it(find):
    reports, notes = find(listed="id,labeled_at\nc,1\nb,1.5\n")
    assert reports == "b=1@2 c=1@3"
    assert "1 are dated more than a day before" in notes


def test_times_that_cannot_be_dates_only_order_the_labels(find):
    events, listed = HEADER + "a,x,y,20000,\n", "id,label,labeled_at\na,0,2\na,1,1\n"
    reports, notes = find(events, listed, "7d")
    assert reports == "a=1@20007 a=0@20007"
    assert "labeled_at always reads as 1970" in notes
    assert find(events, listed)[0] == ""


def test_a_time_under_a_title_is_found_and_one_under_another_name_is_missed_aloud(find):
    assert find(listed="ID,Labeled At\nc,20\n", delay="1d")[0] == "a=1@2 c=1@20"
    assert "known 1d after its event" in find(listed="id,reported\nc,20\n", delay="1d")[1]


def test_listed_ids_that_became_floats_are_reported(find):
    assert find(HEADER + "17,x,y,1,\n", "id,labeled_at\n17.0,3\n")[0] == "17=1@3"


def test_one_line_says_how_many_there_are_or_how_to_have_some(find):
    assert find(delay="1d")[1] == "Reports: 1 frauds are fed back once they are known."
    assert "1 of them withdrawn" in find(listed="id,label\na,0\n", delay="1d")[1]
    assert "give --label-delay" in find(listed="id\na\n")[1]


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        *(("list.csv", text) for text in ("", "\n", "id,label\n", "id,label\na,\n", "id\nz\n")),
        ("list.jsonl", ""),
    ],
)
def test_a_list_that_gives_nothing_stops_only_training(find, name, listed):
    reports, notes = find(listed=listed, delay="1d", name=name, trains=False)
    assert reports == "a=1@2"
    assert "Going on without it" in notes
    with pytest.raises(UserError, match=name):
        find(listed=listed, name=name)


def test_the_label_column_is_read_only_under_a_delay(find):
    pending = HEADER + "a,x,y,1,pending\n"
    assert find(pending, "id,labeled_at\na,3\n", trains=False)[0] == "a=1@3"
    with pytest.raises(UserError, match="line 2: label is not 1, 0"):
        find(pending, delay="1d", trains=False)
