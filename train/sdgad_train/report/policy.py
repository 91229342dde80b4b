"""The report's tables of a policy: its decisions beside the model's, and each of its rules."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from sdgad_schemas.policy import RuleSpec
from sdgad_train.evaluation import policy_tables as tables
from sdgad_train.evaluation.policy import PolicyResult
from sdgad_train.report.markup import section, table, tag, users

_SHOWN_CHARACTERS = 300  # of a condition, which may list thousands of values
_MAIN_ROWS = {"stopped", "decided"}

_Group = tuple[list[Element], tables.Rows]  # what its first cell holds, and its rows


def sections(found: PolicyResult) -> Iterator[Element]:
    groups = [([tag("b", title)], rows) for title, rows in tables.decision_rows(found).items()]
    yield section(
        "Decisions",
        f"Policy {found.version}, beside the model alone.",
        tag("p", " ".join(tables.verdict(found))),
        _table(found, groups),
        tag("p", " ".join(tables.decision_notes(found))),
    )
    if found.rules:
        groups = [
            (_rule(number, result.rule), tables.rule_rows(result))
            for number, result in enumerate(found.rules, 1)
        ]
        no_rule = [tag("b", "No rule, but flagged"), tag("span", "review", css="chip")]
        yield section(
            "Rules",
            f"{len(found.rules):,}, in the policy's order.",
            _table(found, [*groups, (no_rule, {"decided": found.left_to_model})]),
            tag("p", " ".join(tables.rule_notes(found))),
        )


def _rule(number: int, rule: RuleSpec) -> list[Element]:
    when = " ".join(rule.when.split())
    return [
        tag("b", f"{number}. ", users(rule.name)),
        tag("span", rule.then, css=f"chip {rule.then}"),
        *(tag("span", trait, css="chip aside") for trait in tables.traits(rule)),
        tag("code", users(when[:_SHOWN_CHARACTERS] + "…" * (len(when) > _SHOWN_CHARACTERS))),
    ]


def _table(found: PolicyResult, groups: Iterable[_Group]) -> Element:
    rows = (row for group in groups for row in _rows(found, *group))
    return table(["", "", *tables.heads(found)], rows, "policy")


def _rows(found: PolicyResult, title: list[Element], rows: tables.Rows) -> list[Element]:
    lines = [
        tag(
            "tr",
            tag("td", caption),
            *(tag("td", cell, css="figure") for cell in tables.cells(found, tally).values()),
            css="main" if caption in _MAIN_ROWS else "",
        )
        for caption, tally in rows.items()
    ] or [tag("tr", tag("td", tables.NEVER_MATCHES, colspan=str(1 + len(tables.heads(found)))))]
    lines[0].insert(0, tag("th", *title, scope="row", rowspan=str(len(lines))))
    return lines
