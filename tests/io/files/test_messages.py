import pytest

from sdgad_core.events.layout import SECOND
from sdgad_io.datasets.reports import find_reports
from sdgad_io.files.messages import MessageFile
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.mapping import InputMapping

ROWS = "id,src,dst,time,label\ne,x,y,5,1\nd,x,y,4,0\nc,x,y,3,0\nb,x,y,2,1\na,x,y,1,1\n"


@pytest.mark.parametrize(("size", "expected"), [(1, "abcAdBeE"), (2, "abAcdBeE"), (9, "ABabcdeE")])
def test_a_report_goes_just_before_the_first_batch_that_must_see_it(tmp_path, size, expected):
    """Capitals are reports, due 2 after their events. An event does not see one of its own time."""
    (path := tmp_path / "a.csv").write_text(ROWS)
    with MessageFile(path, InputMapping(), layout_of(InputMapping(), 1), text=True) as file:
        sent = [
            "".join(key for key, _ in reports).upper() + "".join(key for key, _ in events)
            for reports, events in file.with_reports(find_reports(file, 2 * SECOND), size)
        ]
    assert "".join(sent) == expected
