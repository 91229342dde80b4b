import numpy as np

from sdgad_core.decision import decide


def test_a_score_that_equals_the_threshold_is_flagged():
    scores = np.array([np.nextafter(0.5, 0), 0.5, np.nextafter(0.5, 1)])
    assert decide(scores, 0.5).tolist() == [False, True, True]


def test_each_row_of_scores_can_have_its_own_threshold():
    flagged = decide(np.array([[0.2, 0.6], [0.2, 0.6]]), np.array([[0.2], [0.7]]))
    assert flagged.tolist() == [[True, True], [False, False]]
