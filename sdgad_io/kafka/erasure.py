"""Asks the workers to forget accounts, each by its hash."""

from collections.abc import Iterable
from typing import Literal

from schemas.errors import UserError
from sdgad_io import values
from sdgad_io.columns import hash_words
from sdgad_io.kafka.cluster import Cluster
from sdgad_io.kafka.delivery import deliver
from sdgad_io.kafka.marks import request
from sdgad_io.kafka.site import find_site
from sdgad_io.kafka.topics import Topics, require_topics
from sdgad_io.rows import Kind

Side = Literal["src", "dst"]


def forget(cluster: Cluster, accounts: Iterable[str], side: Side | None) -> int:
    """Returns how many accounts there were, once the broker has every request."""
    topics = Topics.of(cluster.settings)
    require_topics(cluster, [topics.interactions, topics.sequencer_positions])
    if not (site := find_site(cluster)):
        raise UserError("No worker has run under this --prefix, so there is nothing to forget.")
    if site.mapping.bipartite and not side:
        raise UserError("On this site payers and payees are separate. Give --side src or dst.")
    try:
        names = sorted(set(map(values.text, accounts)))
    except ValueError as problem:
        raise UserError(f"An ID {problem}.") from None
    if not all(names):
        raise UserError("An ID is empty.")
    nodes = hash_words(names, seed=int(site.mapping.bipartite and side == "dst")).tolist()
    topic = topics.interactions
    return deliver(cluster, topic, (request(topic, Kind.FORGET, node) for node in nodes))
