"""A process's policies: the one that it was given, or else the registry's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import structlog
from confluent_kafka import KafkaException

from sdgad_io.policies.policy import Policy, PolicyError
from sdgad_io.registry.policies import Outline, PolicyRegistry
from sdgad_schemas.errors import UserError

_PAUSE = 0.5  # seconds between reads of the registry
_STAND_INS = 5

log = structlog.get_logger()


class Policies(Protocol):
    is_pinned: bool

    @property
    def live_and_previous(self) -> tuple[Outline, ...]:
        """Without waiting: the live version, and those that stand in if it does not fit."""

    def policy(self, version: str) -> Policy | None:
        """It may wait for Kafka. None if the version is gone or damaged."""


class RegistryPolicies:
    def __init__(self, registry: PolicyRegistry, pinned: Policy | None = None) -> None:
        self._registry, self._pinned = registry, pinned
        self.is_pinned = pinned is not None
        self._reading = threading.Lock()
        self.live_and_previous = self._outlines()

    def policy(self, version: str) -> Policy | None:
        if self._pinned and self._pinned.version == version:
            return self._pinned
        with self._reading:
            self._refresh()
            try:
                return self._registry.policy(version)
            except PolicyError as problem:
                log.error("cannot read a policy", version=version, error=str(problem))
                return None

    def refresh(self) -> None:
        if not self._pinned:
            with self._reading:
                self._refresh()

    def store_pinned(self) -> None:
        """So that scorers can read it, and `sdgad policy pull` can show what a decision names."""
        if pinned := self._pinned:
            with self._reading:
                with suppress(PolicyError):
                    if self._registry.entry(pinned.version):
                        return
                self._registry.edit(lambda draft: draft.add(pinned, "worker --policy"))

    @contextmanager
    def in_background(self) -> Iterator["RegistryPolicies"]:
        over = threading.Event()
        if not self._pinned:
            threading.Thread(target=self._follow, args=[over], name="policies", daemon=True).start()
        try:
            yield self
        finally:
            over.set()

    def _follow(self, over: threading.Event) -> None:
        while not over.wait(_PAUSE):
            try:
                self.refresh()
            except (KafkaException, UserError) as error:
                log.warning("cannot read the registry; the policy stays", error=str(error))
                over.wait(2)

    def _refresh(self) -> None:
        self._registry.refresh()
        if self._registry.pointers != self._pointers:
            self.live_and_previous = self._outlines()

    def _outlines(self) -> tuple[Outline, ...]:
        pointers = self._registry.pointers
        if self._pinned:
            outlines = [Outline(self._pinned.version, self._pinned.spec)]
        else:
            versions = (pointers.live, *pointers.previous[:_STAND_INS]) if pointers.live else ()
            outlines = [Outline(v, self._registry.entry(v).spec) for v in versions]
        self._pointers = pointers
        return tuple(outlines)
