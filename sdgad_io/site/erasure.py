"""Asks the workers to forget accounts, each by its hash."""

import time
from collections.abc import Iterable

from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.site.control_records import forgetting, request
from sdgad_io.site.definition import find_site, sequencers_format
from sdgad_io.topics.catalog import Topics, require_topics
from sdgad_io.values import parsing
from sdgad_io.values.hashing import Account, Side
from sdgad_io.values.rows import Operation
from sdgad_schemas.errors import UserError


def forget(cluster: Cluster, accounts: Iterable[str], side: Side | None) -> int:
    """Returns how many accounts there were, once the broker has every request."""
    topics = Topics.of(cluster.settings)
    require_topics(cluster, [topics.interactions, topics.erasures, topics.sequencer_positions])
    if not (site := find_site(cluster)):
        raise UserError("No worker has run under this --prefix, so there is nothing to forget.")
    if site.mapping.bipartite and not side:
        raise UserError("On this site payers and payees are separate. Give --side src or dst.")
    try:
        names = sorted(set(map(parsing.text, accounts)))
    except ValueError as problem:
        raise UserError(f"An ID {problem}.") from None
    if not all(names):
        raise UserError("An ID is empty.")
    asked = [Account.named(name, side if site.mapping.bipartite else None) for name in names]
    now = time.time_ns() // 1_000_000  # the same on both topics, since a rebuild may read both
    # The lasting copy goes first.
    deliver(cluster, topics.erasures, (forgetting(topics.erasures, one, now) for one in asked))
    topic = topics.interactions
    if sequencers_format(cluster) == 1:  # it would skip the fuller request as a mere tombstone
        nodes = (site.hashing.nodes(one)[0] for one in asked)
        return deliver(
            cluster, topic, (request(topic, Operation.FORGET, node, now) for node in nodes)
        )
    return deliver(cluster, topic, (forgetting(topic, one, now) for one in asked))
