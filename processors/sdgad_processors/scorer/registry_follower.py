"""Keeps a scorer's models in step with the registry, off the hot path."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

import structlog
from confluent_kafka import KafkaException

from sdgad_core.bundle.bundle import Bundle
from sdgad_io.kafka.auth.errors import AuthError
from sdgad_io.kafka.cluster import Unreachable
from sdgad_io.registry import Registry
from sdgad_io.site.definition import FieldMissing
from sdgad_processors.scorer import metrics
from sdgad_processors.scorer.live_models import LiveModels, LoadedModel
from sdgad_schemas.errors import UserError

_PAUSE = 0.25  # seconds between reads of the registry
_FIRST_RETRY, _LONGEST_RETRY = 1.0, 600.0  # seconds after a refusal, doubling

log = structlog.get_logger()


class RegistryFollower:
    def __init__(
        self,
        registry: Registry,
        load: Callable[[Bundle], LoadedModel],
        clock: Callable[[], float] = time.monotonic,
        shadowing: bool = True,
    ) -> None:
        self._shadowing = shadowing
        self._registry = registry
        self._load = load
        self._clock = clock
        self._due_at, self._backoff = -inf, _FIRST_RETRY
        self._refused = False  # any version, at the last attempt
        self._logged: set[tuple[str, type]] = set()  # a refusal's wording may vary
        self.models: LiveModels | None = None

    def refresh(self) -> LiveModels | None:
        """A live version that is refused leaves its place to the one before it.

        It is tried again, ever more rarely: a lack of memory passes, and can look like any error.
        One that lacks a field is not kept waiting, since the site may gain that at any time.
        """
        if self._registry.refresh():
            self._due_at, self._backoff = -inf, _FIRST_RETRY
            self._logged.clear()
        if self._clock() >= self._due_at:
            self._refused = False
            usable = filter(None, map(self._model, self._registry.live_and_previous))
            if live := next(usable, self.models and self.models.live):
                self._serve(live, self._registry.pointers.shadow if self._shadowing else None)
            else:
                metrics.MODEL_REFUSED.labels("live").set(self.refuses_all)
            self._due_at = self._clock() + self._backoff if self._refused else inf
            self._backoff = min(2 * self._backoff, _LONGEST_RETRY)
        return self.models

    @property
    def refuses_all(self) -> bool:
        """After a `refresh`: the registry has a live model, and none can be used."""
        return not self.models and bool(self._registry.pointers.live)

    @contextmanager
    def in_background(self) -> Iterator[Callable[[], LiveModels]]:
        """Once there is a model, there always is one. It yields the way to the current ones."""
        first = self.models
        assert first
        over = threading.Event()
        thread = threading.Thread(target=self._follow, args=[over], name="registry", daemon=True)
        thread.start()
        try:
            yield lambda: self.models or first
        finally:
            over.set()
            thread.join(2)  # longer only if the broker is silent

    def _follow(self, over: threading.Event) -> None:
        while not over.wait(_PAUSE):
            try:
                self.refresh()
            except (KafkaException, UserError) as error:
                log.warning("cannot read the registry; the model stays", error=str(error))
                over.wait(5)

    def _serve(self, live: LoadedModel, shadow_version: str | None) -> None:
        shadow = self._model(shadow_version) if shadow_version else None
        models = LiveModels(live, None if shadow is live else shadow)
        if models != self.models:
            self.models = models
            log.info("serving", live=live.version, shadow=models.shadow and shadow_version)
        metrics.MODEL_REFUSED.labels("live").set(live.version != self._registry.pointers.live)
        metrics.MODEL_REFUSED.labels("shadow").set(bool(shadow_version and not shadow))

    def _model(self, version: str) -> LoadedModel | None:
        for model in self.models or ():
            if model and model.version == version:
                return model
        try:
            return self._load(self._registry.bundle(version))
        except (KafkaException, AuthError, Unreachable):
            raise
        except Exception as error:  # noqa: BLE001 (whatever a bundle does, scoring goes on)
            if (version, type(error)) not in self._logged:
                log.error("refused a model", version=version, error=str(error))
            self._logged.add((version, type(error)))
            self._refused = True
            if isinstance(error, FieldMissing):
                self._backoff = _FIRST_RETRY
            return None
