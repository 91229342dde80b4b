"""Where `sdgad explain` looks: in the trainer's archive and on the topics, if they are there."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException

from sdgad_io.archive.decoding import Decoders
from sdgad_io.archive.explanation import Decided, Explanation, explain
from sdgad_io.archive.index import Index
from sdgad_io.archive.lookup import Evidence, search_archive
from sdgad_io.archive.topic_search import TopicSearch
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.records import Partition
from sdgad_io.kafka.scanning import last_value, scan
from sdgad_io.site import position_records
from sdgad_io.site.definition import visible_site
from sdgad_io.site.stored_settings import StoredSettings
from sdgad_io.topics.checks import require_topics
from sdgad_io.topics.names import Topics
from sdgad_io.values import parsing
from sdgad_io.values.hashing import Hashing
from sdgad_processors.runtime.positions import Position, SequencerPosition
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.inputs import InputSettings
from sdgad_schemas.settings.kafka import KafkaSettings
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.worker import WorkerSettings

_POSITIONS = 1000  # offsets of the sequencer's, among which to find what the scorers have reached


def look_up(
    id_: str, folder: Path, kafka: KafkaSettings, inputs: InputSettings, newest: int
) -> Explanation:
    evidence, archived = search_archive(folder, id_)
    try:
        hashing, decided = _search_topics(Cluster(kafka), evidence, archived, inputs, newest)
    except (UserError, KafkaException) as error:
        if not archived:
            raise
        evidence.not_searched.append(f"the topics: {str(error).removesuffix('.')}")
        return explain(evidence, Hashing.of(archived.mapping.bipartite), lambda *_: True)
    return explain(evidence, hashing, decided)


def _search_topics(
    cluster: Cluster, evidence: Evidence, archived: Index | None, inputs: InputSettings, newest: int
) -> tuple[Hashing, Decided]:
    kafka, mapping = cluster.settings, archived.mapping if archived else InputMapping()
    # The workers' progress first, so that whatever they have decided is on the topics by then.
    with ThreadPoolExecutor() as pool:
        settings, definition = (
            pool.submit(StoredSettings, cluster),
            pool.submit(visible_site, cluster),
        )
        decided, stored, site = (
            _workers_progress(cluster, pool),
            settings.result(),
            definition.result(),
        )
    cluster.settings = site.fill(stored.fill(kafka)) if site else stored.fill(kafka)
    if site and not archived:
        mapping = stored.fill(MappingSettings()).resolve(site.mapping)
    if after := stored.fill(WorkerSettings()).alert_after:
        evidence.alerting_from = parsing.time(after, mapping.time_unit)
    decoders = Decoders(mapping, inputs, stored.fill(LabelSettings()), Topics(kafka).labels)
    hashing = Hashing.of(mapping.bipartite)
    TopicSearch(cluster, evidence, archived, newest).run(decoders, hashing)
    return hashing, decided


def _workers_progress(cluster: Cluster, pool: ThreadPoolExecutor) -> Decided:
    """By the sequencer's last position whose batches every scorer is through with."""
    topics = Topics(cluster.settings)
    counts = require_topics(cluster, [topics.sequencer_positions, topics.scorer_positions])
    scorers = [
        Partition(topics.scorer_positions, n) for n in range(counts[topics.scorer_positions])
    ]
    latest = pool.map(partial(last_value, cluster), scorers)
    end = cluster.stable_end(place := Partition(topics.sequencer_positions, 0))
    values = [message.value() for message in scan(cluster, place, max(end - _POSITIONS, 0), end)]
    needed = min(
        position_records.decode(value, Position).batch if value else number
        for number, value in enumerate(latest)
    )
    positions = (position_records.decode(v, SequencerPosition) for v in reversed(values) if v)
    reached = next((position for position in positions if position.batch <= needed), None)
    inputs = {Partition(at.topic, at.partition): at for at in (reached.inputs if reached else ())}

    def decided(partition: Partition, offset: int) -> bool:
        at = inputs.get(partition)
        return at is not None and offset < at.passed and at.passed - offset not in at.held

    return decided
