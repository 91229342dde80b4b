import pytest

from sdgad_io.files.dataset import Dataset
from sdgad_io.values.columns import layout_of
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import MappingSettings


@pytest.mark.parametrize(("delay", "seconds"), [("1h", [3600, 9000]), ("", [9000])])
def test_a_label_column_that_may_forestall_a_dated_list_is_pointed_out(tmp_path, delay, seconds):
    (events := tmp_path / "a.csv").write_text("id,src,dst,time,label\nt1,a,b,0,1\nt2,a,b,5,0\n")
    (labels := tmp_path / "b.csv").write_text("id,label,labeled_at\nt1,1,9000\n")
    mapping = (given := MappingSettings(label_delay=delay)).resolve()
    dataset = Dataset(events, mapping, given, layout_of(mapping, 4))
    with dataset.labelled(labels, LabelSettings()) as data:
        assert (data.source.reports["due"] // 10**6).tolist() == seconds
        assert any("fed back too" in warning for warning in data.warnings) == bool(delay)
