"""The API. What is heavy is imported on first use, so `import sdgad` is instant."""

import warnings
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdgad.errors import as_error
from sdgad.keywords import sources_of
from sdgad_core.decision import decide
from sdgad_schemas.settings.labels import LabelSettings
from sdgad_schemas.settings.mapping import InputMapping, MappingSettings
from sdgad_schemas.settings.scoring import ScoringSettings
from sdgad_schemas.settings.training import TrainingSettings

if TYPE_CHECKING:
    from pandas import DataFrame

    from sdgad_core.bundle.bundle import Bundle
    from sdgad_io.files.dataset import Dataset
    from sdgad_schemas.settings.sources import Sources

_BATCH_SIZE = 4096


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

        from sdgad_train.evaluation.file_scores import score_events

        with as_error():
            sources = sources_of(settings, MappingSettings, ScoringSettings)
            stored = InputMapping.from_dict(self._bundle.manifest.mapping)
            mapping = sources.load(MappingSettings).resolve(stored).for_files()
            with _dataset(events, mapping, sources, self._bundle).unlabelled() as file:
                scoring = sources.load(ScoringSettings)
                scores = score_events(file, self._bundle, scoring, _BATCH_SIZE)
                ids = [event_id for some in file.ids() for event_id in some.to_pylist()]
        columns = {"id": ids, "score": scores, "flagged": decide(scores, self.threshold)}
        return pd.DataFrame(columns, index=events.index)

    def save(self, directory: str | PathLike[str]) -> None:
        """Writes the bundle that `load`, and every command's `--model`, can read."""
        with as_error():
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

    with as_error():
        groups = (MappingSettings, LabelSettings, TrainingSettings, ScoringSettings)
        sources = sources_of(settings, *groups)
        mapping = sources.load(MappingSettings).resolve()
        labelling, training = sources.load(LabelSettings), sources.load(TrainingSettings)
        listed = None
        if labels is not None:
            listed = table_of("labels", labels, labelling.spellings(mapping)["id"])
        with _dataset(events, mapping, sources).for_training(listed, labelling) as (data, mapping):
            for doubt in data.doubts:
                warnings.warn(doubt, stacklevel=2)
            bundle = fit(data.source, mapping, training, sources.load(ScoringSettings))
    return Model(bundle, [*data.remarks, *training_lines(bundle.manifest, training)])


def load(directory: str | PathLike[str]) -> Model:
    """Reads a bundle that `Model.save` or `sdgad train` wrote. It runs no code from it."""
    from sdgad_core.bundle.bundle import Bundle
    from sdgad_train.evaluation.summary import training_lines

    with as_error():
        bundle = Bundle.load(Path(directory))
    has_figures = bool(bundle.manifest.curve)
    lines = training_lines(bundle.manifest, TrainingSettings()) if has_figures else ()
    return Model(bundle, list(lines))


def _dataset(
    events: "DataFrame", mapping: InputMapping, sources: "Sources", bundle: "Bundle | None" = None
) -> "Dataset":
    from sdgad.frames import table_of
    from sdgad_io.files.dataset import Dataset
    from sdgad_io.site import layouts

    texts = [mapping.id, mapping.src, mapping.dst, *mapping.categorical.values()]
    given, scoring = sources.load(MappingSettings), sources.load(ScoringSettings)
    table = table_of("events", events, texts)
    default = bundle.manifest.layout if bundle else layouts.DEFAULT
    return Dataset(table, mapping, given, layouts.resolve_layout(mapping, scoring, default))
