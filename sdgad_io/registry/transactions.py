"""Changes to the registry. Each is one transaction, made on top of all the ones before it."""

import random
import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import TransactionalProducer, is_fenced
from sdgad_io.kafka.records import Partition, ProducerRecord
from sdgad_schemas.errors import UserError

_ATTEMPTS = 8

Change = tuple[bytes, bytes | None]


class Copy(Protocol):
    """Of what one of the registry's topics says."""

    cluster: Cluster
    partition: Partition

    def refresh(self, end: int | None = None) -> bool: ...


class Draft(Protocol):
    def records(self) -> Iterator[Change]: ...


AnyDraft = TypeVar("AnyDraft", bound=Draft)
Result = TypeVar("Result")


def transact(
    copy: Copy, begin: Callable[[], AnyDraft], change: Callable[[AnyDraft], Result]
) -> Result:
    """All editors share one transactional id, so one that was overtaken fails, and starts again."""
    cluster, partition = copy.cluster, copy.partition
    in_doubt: tuple[int, set[Change], Result] | None = None
    for attempt in range(_ATTEMPTS):
        tried = None
        try:
            transactions = TransactionalProducer(cluster, f"{cluster.settings.prefix}.registry")
            # The last editor's commit may still lie beyond the last stable offset.
            copy.refresh(end := cluster.high_watermark(partition))
            if in_doubt and _were_written(copy, in_doubt[0], end, in_doubt[1]):
                return in_doubt[2]
            result = change(draft := begin())
            tried = end, set(records := list(draft.records())), result
            with transactions.open(partition.topic) as producer:
                for key, value in records:
                    producer.send(ProducerRecord(partition.topic, value, key, partition.number))
        except KafkaException as error:
            # That is a broker's answer to a commit that meets the next editor's start.
            if error.args[0].code() == KafkaError.UNKNOWN:
                in_doubt = tried or in_doubt
            elif not is_fenced(error):
                raise
            time.sleep(random.uniform(0, 0.1 * 2**attempt))
        else:
            copy.refresh(cluster.high_watermark(partition))
            return result
    raise UserError(f"Others keep changing {partition.topic}, and nothing was changed. Try again.")


def _were_written(copy: Copy, start: int, end: int, records: set[Change]) -> bool:
    fetches = copy.cluster.read(copy.partition, start, end)
    return records <= {(record.key, record.value) for some in fetches for record in some}
