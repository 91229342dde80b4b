"""Which runs each suite needs, and the tables that show them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.detection import published
from benchmarks.detection.runs import Run, Variant
from sdgad_schemas.settings.training import TrainingSettings

_DEFAULTS = TrainingSettings()


class Row(NamedTuple):
    label: str
    variant: Variant
    reference: published.Reference


class Table(NamedTuple):
    title: str
    heading: str  # of the rows' labels
    rows: list[Row]
    reference: str = "Paper"
    by_type: bool = False


class Suite(NamedTuple):
    sets: tuple[str, ...]
    tables: list[Table]
    only: Variant | None = None  # the one that it runs, where its table also shows another suite's

    @property
    def variants(self) -> list[Variant]:
        rows = (row for table in self.tables for row in table.rows)
        return [self.only] if self.only else [row.variant for row in rows]


def _paper(encoder: str = "tcl", **changes: Any) -> Variant:
    """A change to the default value is none, so that every sweep shares the plain run."""
    changes = {key: value for key, value in changes.items() if value != getattr(_DEFAULTS, key)}
    return Variant({"encoder": encoder, "size": "small", "objective": "paper", **changes})


def _sweep(title: str, heading: str, key: str, figures: dict[Any, published.Reference]) -> Table:
    rows = [Row(f"{value:g}", _paper(**{key: value}), found) for value, found in figures.items()]
    return Table(title, heading, rows)


def _shell(share: float) -> Variant:
    return _paper(r_min=None if share == 0.99 else round(share * _DEFAULTS.r_max, 6))


_SDGAD, _TREES = Variant({}), Variant({}, trees=True)

_DEFAULT = Table(
    "The default model and LightGBM",
    "Model",
    [Row("SDGAD", _SDGAD, published.TARGETS), Row("LightGBM", _TREES, {})],
    reference="Target",
    by_type=True,
)
_ENCODERS = Table(
    "Encoders (tables 1 and 2)",
    "Encoder",
    [Row(name, _paper(name), found) for name, found in published.ENCODERS.items()],
    by_type=True,
)
_ABLATIONS = Table(
    "Ablations of TCL (table 3)",
    "Variant",
    [
        Row("whole", _paper(), published.ENCODERS["tcl"]),
        Row("w/o Res", _paper(residual=False), published.ABLATIONS["residual"]),
        Row("w/o L_RR", _paper(restriction=False), published.ABLATIONS["restriction"]),
        Row("w/o L_BO", _paper(bi_boundary=False), published.ABLATIONS["bi_boundary"]),
    ],
)
_SWEEPS = [
    _sweep("TCL by history length (table 4a)", "L", "length", published.LENGTH),
    _sweep("TCL by the normal boundary (table 4b)", "α", "alpha", published.ALPHA),
    _sweep("TCL by the margin (table 6)", "τ", "tau", published.TAU),
    Table(
        "TCL by the shell's thickness (table 7)",
        "r_min / r_max",
        [Row(f"{share:g}", _shell(share), found) for share, found in published.SHELL.items()],
    ),
    Table(
        "TCL by the losses' weights (table 8)",
        "λ₁ / λ₂",
        [
            Row(f"{one:g} / {two:g}", _paper(lambda_boundary=one, lambda_restriction=two), found)
            for (one, two), found in published.LAMBDAS.items()
        ],
    ),
]
_LABELS = Table(
    "The default model with few labels",
    "Labels kept",
    [Row(f"{share:.0%}", Variant({}, labels=share), {}) for share in (0.0, 0.01, 0.1, 1.0)],
)
_PARTIAL = Table(
    "Labels hidden in whole accounts and stretches of time",
    "Model",
    [
        Row("SDGAD", Variant({}, hiding="partly"), {}),
        Row("LightGBM", Variant({}, trees=True, hiding="partly"), {}),
    ],
)
_CHARGEBACKS = Table(
    "All fraud is labelled, and little or nothing else",
    "Labels",
    [Row(way, Variant({}, hiding=way), {}) for way in ("fraud", "suspects")],
)
_PRACTITIONER = Variant({}, trees=True, own_inputs=True)
_REPORTS = Table(
    "Fraud labels fed back as reports",
    "Model",
    [
        Row("SDGAD", _SDGAD._replace(reports=True), {}),
        Row("SDGAD, trained without", _SDGAD, {}),
        Row("LightGBM on windows", _PRACTITIONER._replace(reports=True), {}),
    ],
)
_ENTITIES = Table(
    "Takeovers that show only in a device",
    "Model",
    [Row("SDGAD", _SDGAD, {}), Row("LightGBM on windows", _PRACTITIONER, {})],
)
_README_SETS = ("mooc", "wikipedia", "uci", "enron", "bitcoin_otc", "banksim")

SUITES = {
    "default": Suite(_README_SETS, [_DEFAULT], only=_SDGAD),
    "trees": Suite(_README_SETS, [_DEFAULT], only=_TREES),
    "reports": Suite(("handbook", "bitcoin_otc", "cloudwalk", "banksim"), [_REPORTS]),
    "entities": Suite(("takeovers",), [_ENTITIES]),
    "encoders": Suite(("mooc", "uci"), [_ENCODERS]),
    "ablations": Suite(("mooc", "uci"), [_ABLATIONS]),
    "labels": Suite(("banksim", "mooc"), [_LABELS]),
    "partial": Suite(("banksim", "bitcoin_otc", "handbook"), [_PARTIAL]),
    "chargebacks": Suite(("banksim", "bitcoin_otc"), [_CHARGEBACKS]),
    "sweeps": Suite(("mooc",), _SWEEPS),
}


def plan(suites: Sequence[Suite], sets: Sequence[str], seeds: int, steps: int | None) -> list[Run]:
    """Each run once, seed by seed, so that a benchmark cut short has a figure in every row."""
    runs = (
        Run(data, variant.with_steps(steps), seed)
        for seed in range(seeds)
        for suite in suites
        for data in sets or suite.sets
        for variant in suite.variants
    )
    return list({run.name: run for run in runs}.values())
