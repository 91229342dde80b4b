"""The API. What is heavy is imported on first use, so `import sdgad` is instant."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from sdgad_core.errors import ModelError
from sdgad_schemas.errors import UserError
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.loading import SettingsLoader, describe, refuse_unknown
from sdgad_schemas.settings.mapping import MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    from sdgad_core.bundle.bundle import Bundle
    from sdgad_core.bundle.manifest import Manifest
    from sdgad_io.files.dataset import Dataset

_BATCH_SIZE = 4096


class Error(Exception):
    """Data, a setting or a bundle cannot be used. The message is the one that the command gives."""


class Model:
    """A trained model, from `train` or `load`. Printing it gives its figures."""

    def __init__(self, bundle: "Bundle", summary: list[str]) -> None:
        self._bundle = bundle
        self._summary = summary

    @property
    def version(self) -> str:
        """The name that scores and alerts on the topics carry."""
        return self._bundle.manifest.version

    @property
    def threshold(self) -> float:
        """The score from which an event is flagged."""
        return self._bundle.manifest.threshold

    def score(self, events: "DataFrame", **settings: Any) -> "DataFrame":
        """`id`, `score` and `flagged` for each row, under the same index.

        A row is scored against the earlier rows of `events`, and nothing is kept between calls.
        `settings` are the mapping and scoring flags of `sdgad score`, such as `time_unit="ms"`.
        """
        import pandas as pd

        from sdgad_core.decision import decide
        from sdgad_train.evaluation.backtest import score_events

        with _as_error():
            given, scoring = _load(settings, MappingSettings, ScoringSettings)
            with _dataset(events, given, scoring, self._bundle.manifest).unlabelled() as file:
                scores = score_events(file, self._bundle, scoring, _BATCH_SIZE)
                ids = [event_id for some in file.ids() for event_id in some.to_pylist()]
        columns = {"id": ids, "score": scores, "flagged": decide(scores, self.threshold)}
        return pd.DataFrame(columns, index=events.index)

    def save(self, directory: str | PathLike[str]) -> None:
        """Writes the bundle that `load`, and every command's `--model`, can read."""
        with _as_error():
            self._bundle.save(Path(directory))

    def __repr__(self) -> str:
        return "\n".join([f"SDGAD model {self.version}.", *self._summary])


def train(events: "DataFrame", *, labels: "DataFrame | None" = None, **settings: Any) -> Model:
    """Fits a model, as `sdgad train` does. `labels` is a list of labels by id, like `--labels`.

    `settings` are that command's flags, such as `numeric=["amount"]` or `alert_rate=0.002`.
    """
    from sdgad.frames import table_of
    from sdgad_train.evaluation.summary import training_lines
    from sdgad_train.fitting.fit import fit

    with _as_error():
        groups = (MappingSettings, LabelSettings, TrainingSettings, ScoringSettings)
        given, labelling, training, scoring = _load(settings, *groups)
        dataset, listed = _dataset(events, given, scoring), None
        if labels is not None:
            listed = table_of("labels", labels, labelling.spellings(dataset.mapping)["id"])
        with dataset.for_training(listed, labelling) as (data, mapping):
            for doubt in data.warnings:
                warnings.warn(doubt, stacklevel=2)
            bundle = fit(data.source, mapping, training, scoring)
    return Model(bundle, [*data.notes, *training_lines(bundle.manifest, training)])


def load(directory: str | PathLike[str]) -> Model:
    """Reads a bundle that `Model.save` or `sdgad train` wrote. It runs no code from it."""
    from sdgad_core.bundle.bundle import Bundle
    from sdgad_train.evaluation.summary import training_lines

    with _as_error():
        bundle = Bundle.load(Path(directory))
    has_figures = bool(bundle.manifest.curve)
    lines = training_lines(bundle.manifest, TrainingSettings()) if has_figures else ()
    return Model(bundle, list(lines))


@contextmanager
def _as_error() -> Iterator[None]:
    try:
        yield
    except (UserError, ModelError) as error:
        raise Error(str(error)) from None


def _load(keywords: dict[str, Any], *groups: type[Struct]) -> list[Any]:
    """Each of those groups of settings. Variables and TOML files have no say here."""
    refuse_unknown(keywords, [setting.key for setting in describe(*groups)], "among the keywords")
    # NumPy's numbers and a DataFrame's `columns` become plain ones.
    plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in keywords.items()}
    return list(map(SettingsLoader(plain, environ={}).load, groups))


def _dataset(
    events: "DataFrame",
    given: MappingSettings,
    scoring: ScoringSettings,
    manifest: "Manifest | None" = None,
) -> "Dataset":
    from sdgad.frames import table_of
    from sdgad_io.files.dataset import Dataset
    from sdgad_io.site.layouts import resolve_for_file

    mapping, layout = resolve_for_file(given, scoring, manifest)
    texts = [mapping.id, mapping.src, mapping.dst, *mapping.categorical.values()]
    return Dataset(table_of("events", events, texts), mapping, given, layout)
