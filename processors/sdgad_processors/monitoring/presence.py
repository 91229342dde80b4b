"""Which roles have a worker. An idle one commits nothing, but stays in its consumer group."""

import time
from collections.abc import Iterable, Iterator, Mapping

from confluent_kafka import KafkaError, KafkaException

from sdgad_io.kafka.cluster import Cluster
from sdgad_schemas.messages.problems import Problem

_TIMEOUT = 5.0  # seconds
_PASSING = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
}

NO_MODEL = Problem(
    "no_model",
    "scorer",
    "Nothing is scored, because the registry has no model. Run `sdgad model push` or "
    "`sdgad trainer`, or give the worker --model.",
)


def count_workers(cluster: Cluster, roles: Iterable[str]) -> dict[str, int | None]:
    """None for an observer who may not describe the group, and on a broker that cannot."""
    return {role: _members(cluster, f"{cluster.settings.prefix}.{role}") for role in roles}


def _members(cluster: Cluster, group: str) -> int | None:
    deadline = time.monotonic() + _TIMEOUT
    while (left := deadline - time.monotonic()) > 0:
        try:
            answers = cluster.admin.describe_consumer_groups([group], request_timeout=left)
            return len(answers[group].result().members)
        except KafkaException as error:
            if (code := error.args[0].code()) not in _PASSING:
                return 0 if code == KafkaError.GROUP_ID_NOT_FOUND else None
            time.sleep(0.1)
    return None


def absences(
    workers: Mapping[str, int | None], has_model: bool, has_scored: bool, has_input: bool
) -> Iterator[Problem]:
    """A scorer stays out of its group until it has a model, which may be its own --model."""
    down = [role for role, count in workers.items() if count == 0]
    if not has_model and not workers["scorer"]:
        alone = down == ["scorer"]
        if has_input and (alone or not has_scored):
            yield NO_MODEL
        if alone and not has_scored:  # a new site, which waits for its first model
            return
    for role in down:
        message = (
            f"No worker runs the {role}, so nothing is scored. It has stopped, or its /readyz "
            "says what it waits for."
        )
        yield Problem("role_down", role, message)
