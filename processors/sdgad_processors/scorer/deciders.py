"""The policies that batches bear, made ready once for all of a process's partitions."""

import threading
from dataclasses import replace

import structlog
from cachetools import LRUCache
from confluent_kafka import KafkaException

from sdgad_io.kafka.cluster import Unreachable
from sdgad_io.policies.decider import Decider
from sdgad_io.policies.fields import assuming_fields
from sdgad_io.policies.policy import PolicyError
from sdgad_io.site.definition import Site
from sdgad_processors.runtime.policies import Policies
from sdgad_processors.runtime.stage import OwnershipLost

log = structlog.get_logger()


class Deciders:
    """`pinned` is the version of the worker's own --policy."""

    def __init__(self, policies: Policies, pinned: str | None = None) -> None:
        self._policies, self._pinned = policies, pinned
        self._ready = LRUCache[str | None, Decider](4)
        self._loading = threading.Lock()

    def get(self, version: str | None, site: Site) -> Decider:
        """`site` has at least the fields of the batch."""
        with self._loading:
            if version not in self._ready:
                if self._pinned not in (None, version):
                    log.warning(
                        "The sequencer chooses the policy, and its choice is not this --policy.",
                        version=version,
                    )
                try:
                    self._ready[version] = self._load(version, site)
                except (KafkaException, Unreachable) as outage:
                    raise OwnershipLost(f"cannot read a policy: {outage}") from outage
            decider: Decider = self._ready[version]
            return decider

    def _load(self, version: str | None, site: Site) -> Decider:
        """A version that the registry no longer has leaves its batches to the live one."""
        policy = self._policies.policy(version) if version else None
        if version and not policy and (live := self._policies.live_and_previous[:1]):
            policy = self._policies.policy(live[0].version)
        if policy:
            # The sequencer has checked it, against settings that may be newer than these.
            mapping, layout = (
                assuming_fields(policy, site.mapping),
                replace(site.layout, expiry=None),
            )
            try:
                return Decider(policy, mapping, layout, site.hashing)
            except PolicyError as problem:
                log.error("refused a policy", version=policy.version, error=str(problem))
        return Decider(None, site.mapping, site.layout)
