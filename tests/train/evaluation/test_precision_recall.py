import numpy as np
import pytest

from sdgad_train.evaluation.precision_recall import AlertCounts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FLAGGED = np.array([True, True, True, False, False, False])
LABELS = np.array([1, 0, np.nan, 1, 1, 0], np.float32)


def shares(counts):
    return counts.precision, counts.recall, counts.f1, counts.alert_rate


def test_any_rule_is_measured_by_what_it_flags():
    counts = AlertCounts.of(FLAGGED, LABELS)
    assert counts == AlertCounts(events=6, labelled=5, positives=3, alerts=3, judged=2, caught=1)
    assert shares(counts) == (1 / 2, 1 / 3, 2 / 5, 1 / 2)


@pytest.mark.parametrize(
    ("flagged", "labels", "expected"),
    [
        (np.zeros(6, bool), LABELS, (np.nan, 0, 0, 0)),
        (FLAGGED, np.ones(6), (np.nan, 0.5, np.nan, 0.5)),
        (FLAGGED, np.zeros(6), (np.nan, np.nan, np.nan, 0.5)),
    ],
    ids=["no alerts", "anomalies alone", "no anomalies"],
)
def test_a_figure_that_the_labels_cannot_give_is_nan(flagged, labels, expected):
    np.testing.assert_array_equal(shares(AlertCounts.of(flagged, labels)), expected)


def test_a_group_with_one_class_has_figures_if_the_whole_has_both():
    groups = np.array([0, 1, 1, 0, 0, 1])
    counts = AlertCounts.of(FLAGGED, LABELS, lambda rows: np.bincount(groups[rows], minlength=2))
    np.testing.assert_array_equal([counts.precision, counts.recall], [[1, 0], [1 / 3, np.nan]])
