"""A policy's backtest in words and cells, which the terminal and the report both lay out."""

from collections.abc import Iterator
from math import isnan

from sdgad_schemas.policy import RuleSpec
from sdgad_train.evaluation.policy import PolicyResult, RuleResult, Tally
from sdgad_train.evaluation.summary import percent

Rows = dict[str, Tally]  # by caption

NEVER_MATCHES = "never matches"


def verdict(found: PolicyResult) -> Iterator[str]:
    total = found.total
    for who, stopped in ("policy", found.stopped), ("model alone", found.model_alone["review"]):
        money = ""
        if total.fraud_money:
            money = f" ({stopped.fraud_money / total.fraud_money:.1%} by money)"
        yield (
            f"The {who} stops {stopped.fraud:,} of {total.fraud:,} frauds{money}, and "
            f"{stopped.honest:,} honest event{'s' * (stopped.honest != 1)}."
        )


def decision_rows(found: PolicyResult) -> dict[str, Rows]:
    return {
        "The policy": found.decisions | {"stopped": found.stopped},
        "The model alone": found.model_alone,
        "Stopped only by": {"the policy": found.only_policy, "the model": found.only_model},
    }


def rule_rows(result: RuleResult) -> Rows:
    """A rule that never matches has no rows."""
    rule = result.rule
    if not result.matched.events:
        return {}
    decided, held_out, only = "decided", "held out", "only this rule"
    if rule.shadow:
        decided, held_out, only = "would decide", "would hold out", "would change"
    holdout = {held_out: result.held_out} if rule.holdout else {}
    return {"matched": result.matched, decided: result.decided, **holdout, only: result.only}


def traits(rule: RuleSpec) -> list[str]:
    return ["shadow"] * rule.shadow + [f"holdout {percent(rule.holdout)}"] * bool(rule.holdout)


def heads(found: PolicyResult) -> list[str]:
    return list(cells(found, found.total))


def cells(found: PolicyResult, tally: Tally) -> dict[str, str]:
    """By their columns' heads."""
    total = found.total
    row = {"Events": f"{tally.events:,}"}
    if total.unlabelled:
        row["Labelled"] = f"{tally.labelled:,}"
    row["Fraud"] = f"{tally.fraud:,}"
    row |= {"Precision": _share(tally.precision), "Recall": _share(tally.recall(total))}
    if found.amount:
        row["Fraud money"] = _money(tally.fraud_money, total)
        row["Honest money"] = _money(tally.honest_money, total)
    return row


def decision_notes(found: PolicyResult) -> Iterator[str]:
    yield "Stopped is challenged, reviewed or declined. The model alone reviews what it flags."
    yield "Precision is the share of fraud among a row's labelled events, and recall of all fraud."
    if found.amount:
        yield f"Money is the sum of {found.amount!r}; --amount names another feature."
    if count := found.without_amount:
        yield f"An amount that is missing or negative counts as 0: {count:,} of them."


def rule_notes(found: PolicyResult) -> Iterator[str]:
    rules = [result.rule for result in found.rules]
    yield "A rule decides those of its matches that no earlier rule has decided."
    yield "Only this rule: without it, the other rules and the model would approve these."
    if any(rule.then == "approve" for rule in rules):
        yield "For a rule that approves, they would stop these, and its fraud is let through."
    if any(rule.holdout for rule in rules):
        yield "Held out: passed on to the later rules, and approved if none of those decides."
    if any(rule.shadow for rule in rules):
        yield "A shadow rule decides nothing. Its figures are as if it alone went live."
        yield "Would change: from approved to stopped or, for a rule that approves, the reverse."


def _share(share: float) -> str:
    return "–" if isnan(share) else f"{share:.2%}"


def _money(money: float, total: Tally) -> str:
    """With cents only where all sums are small, so that a column has one form and stays narrow."""
    if money >= 1e10:
        return f"{money:.4e}"
    return f"{money:,.{2 if max(total.fraud_money, total.honest_money) < 1e6 else 0}f}"
