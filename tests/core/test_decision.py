import numpy as np

from sdgad_core.decision import NO_RULE, Action, Rule, decide, is_flagged


def test_a_score_that_equals_the_threshold_is_flagged():
    scores = np.array([np.nextafter(0.5, 0), 0.5, np.nextafter(0.5, 1)])
    assert is_flagged(scores, 0.5).tolist() == [False, True, True]


def test_each_row_of_scores_can_have_its_own_threshold():
    flagged = is_flagged(np.array([[0.2, 0.6], [0.2, 0.6]]), np.array([[0.2], [0.7]]))
    assert flagged.tolist() == [[True, True], [False, False]]


APPROVE, CHALLENGE, REVIEW, DECLINE = Action


def decided(rules, matched, flagged=False, draw=0.5, **options):
    found = decide(
        np.array([flagged]), rules, np.array([matched], bool), np.array([draw]), **options
    )
    return found.actions[0], found.rule[0], found.held_from[0], found.holdout[0]


def test_without_rules_a_flagged_event_is_reviewed():
    assert decide(np.array([False, True])).actions.tolist() == [APPROVE, REVIEW]


def test_the_first_rule_that_matches_decides_unless_it_is_a_shadow():
    rules = [Rule("a", DECLINE, shadow=True), Rule("b", APPROVE), Rule("c", CHALLENGE)]
    assert decided(rules, [1, 1, 1], flagged=True)[:2] == (APPROVE, 1)
    assert decided(rules, [1, 0, 1])[:2] == (CHALLENGE, 2)
    assert decided(rules, [1, 0, 0], flagged=True)[:2] == (REVIEW, NO_RULE)
    assert decided(rules, [1, 0, 0], otherwise=DECLINE)[:2] == (DECLINE, NO_RULE)


def test_a_holdout_leaves_the_event_to_later_rules_and_else_approves_it():
    rules = [Rule("a", DECLINE, holdout=0.1), Rule("b", CHALLENGE)]
    assert decided(rules, [1, 1], draw=0.1) == (DECLINE, 0, APPROVE, 1)
    assert decided(rules, [1, 1], draw=0.09) == (CHALLENGE, 1, DECLINE, 0.1)
    assert decided(rules, [1, 0], flagged=True, draw=0.09) == (APPROVE, NO_RULE, DECLINE, 0.1)
    assert decided(rules, [0, 0], flagged=True, draw=0.09) == (REVIEW, NO_RULE, APPROVE, 1)


def test_the_chance_is_that_of_escaping_the_gravest_decision():
    shares = [(CHALLENGE, 0.05), (DECLINE, 0.5), (DECLINE, 0.2), (REVIEW, 0.1)]
    rules = [Rule(str(share), then, holdout=share) for then, share in shares]
    assert decided(rules, [1, 1, 1, 1], draw=0.01) == (APPROVE, NO_RULE, DECLINE, 0.2)
