"""Asks the workers to forget accounts, each by its hash."""

import time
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
    require_topics(cluster, [topics.interactions, topics.erasures, topics.sequencer_positions])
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
    seed = int(site.mapping.bipartite and side == "dst")
    now = time.time_ns() // 1_000_000  # the same on both topics, since a rebuild may read both

    def ask(topic: str, seeds: Iterable[int], if_joined: bool = False) -> int:
        nodes = (node for seed in seeds for node in hash_words(names, seed=seed).tolist())
        requests = (request(topic, Kind.FORGET, node, now, if_joined) for node in nodes)
        return deliver(cluster, topic, requests)

    # The lasting copy goes first. A rebuild may change --bipartite, and hash payees otherwise.
    ask(topics.erasures, [seed] if site.mapping.bipartite else [0, 1])
    if seed:
        ask(topics.erasures, [0], if_joined=True)
    return ask(topics.interactions, [seed])
