"""Events that were archived under the earlier mapping, and sequenced under the later."""

from msgspec.structs import replace

from sdgad_io.archive import growth
from sdgad_io.site import position_records
from sdgad_io.site.definition import Site
from sdgad_io.topics.names import Partitioning
from sdgad_processors.runtime.positions import InputPosition, SequencerPosition
from tests.io.archive.driver import MAPPING, ArchiveDriver, event
from tests.io.archive.topics import LABELS, OURS, report


def test_they_are_read_again_from_where_the_sequencer_was(topics, tmp_path, monkeypatch):
    def turn(mapping, passed):
        site, driver = Site.create(mapping, 4, Partitioning(1, 1)), ArchiveDriver(tmp_path, mapping)
        position = SequencerPosition(site=site, batch=0, inputs=[InputPosition.of(OURS, passed)])
        monkeypatch.setattr(growth, "last_value", lambda *_: position_records.encode(position))
        growth.follow_growth(topics, driver.archive)
        return driver.archive, report(topics, driver)

    turn(MAPPING, passed=0)
    topics.send(OURS, *(event(n, 1, card=n) for n in range(4)))
    topics.send(LABELS, {"id": 3, "label": 1})
    turn(MAPPING, passed=2)
    archive, (again,) = turn(replace(MAPPING, entities={"card": "card"}), passed=4)
    cards = [card for part in archive.scan("interactions") for card in part["entities.card"]]
    assert [card.as_py() for card in cards] == [None, None, "2", "3"]
    assert again["entities"] == {"card": "3"}
