"""What `evaluate --policy` adds, as text or as JSON."""

from collections.abc import Iterator
from functools import partial
from math import isnan
from typing import Any

from msgspec.structs import asdict

from sdgad_cli.output.text import aligned
from sdgad_train.evaluation import policy_tables as tables
from sdgad_train.evaluation.policy import PolicyResult, RuleResult, Tally

_WIDTH = 100
_NOTHING = Tally(0, 0, 0, 0.0, 0.0, 0.0)


def policy_object(found: PolicyResult) -> dict[str, Any]:
    figures = partial(_figures, found)
    return {
        "version": found.version,
        "amount": found.amount,
        "without_amount": found.without_amount,
        "total": figures(found.total),
        "decisions": {name: figures(tally) for name, tally in found.decisions.items()},
        "stopped": figures(found.stopped),
        "model_alone": {name: figures(tally) for name, tally in found.model_alone.items()},
        "only_policy": figures(found.only_policy),
        "only_model": figures(found.only_model),
        "left_to_model": figures(found.left_to_model),
        "rules": [_rule_object(found, result) for result in found.rules],
    }


def policy_lines(found: PolicyResult) -> Iterator[str]:
    yield f"Policy {found.version}, on the test part:"
    yield from (f"  {line}" for line in tables.verdict(found))
    yield from ("", *_table(found, "Decisions", tables.decision_rows(found)))
    yield from tables.decision_notes(found)
    if found.rules:
        rules = {_title(n, each): tables.rule_rows(each) for n, each in enumerate(found.rules, 1)}
        rules["No rule, but flagged: review"] = {"decided": found.left_to_model}
        yield from ("", *_table(found, "Rules", rules), *tables.rule_notes(found))


def _rule_object(found: PolicyResult, result: RuleResult) -> dict[str, Any]:
    """A shadow rule decides nothing, so what it would do stands apart."""
    effects = {"decided": result.decided, "held_out": result.held_out, "only": result.only}
    done = {name: _figures(found, tally) for name, tally in effects.items()}
    if result.rule.shadow:
        done = dict.fromkeys(done, _figures(found, _NOTHING)) | {"if_live": done}
    return asdict(result.rule) | {"matched": _figures(found, result.matched)} | done


def _figures(found: PolicyResult, tally: Tally) -> dict[str, Any]:
    sums = {
        name: value
        for name, value in tally._asdict().items()
        if found.amount or "money" not in name
    }
    shares = {"precision": tally.precision, "recall": tally.recall(found.total)}
    return {"events": tally.events} | sums | {n: None if isnan(s) else s for n, s in shares.items()}


def _title(number: int, result: RuleResult) -> str:
    rule = result.rule
    unmatched = [] if result.matched.events else [tables.NEVER_MATCHES]
    return f"{number}. {rule.name}: {', '.join([rule.then, *tables.traits(rule), *unmatched])}"


def _table(found: PolicyResult, name: str, groups: dict[str, tables.Rows]) -> Iterator[str]:
    """A group's title has lines of its own, so that a long name moves no column."""
    from rich.cells import chop_cells  # which knows that some characters are two columns wide

    heads = [name, *tables.heads(found)]
    cells = [
        [f"    {caption}", *tables.cells(found, tally).values()]
        for rows in groups.values()
        for caption, tally in rows.items()
    ]
    lines = aligned([heads, *cells], "<".ljust(len(heads), ">"))
    yield next(lines)
    for title, rows in groups.items():
        yield from (f"  {part}" for part in chop_cells(title, _WIDTH - 2))
        yield from (next(lines) for _ in rows)
