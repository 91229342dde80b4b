"""A policy's file: what is refused and why, and that a written one says the same."""

import re
from datetime import UTC, datetime
from random import Random

import pytest

from sdgad_io.policies.files import read_policy, write_policy
from sdgad_io.policies.policy import PolicyError
from tests.checkout import ROOT
from tests.io.policies.deciding import decided
from tests.policies import policy, rule, window

EXAMPLE = ROOT / "examples" / "policy.toml"
WORDS = [
    *('""', "0", "-1", "1.5", "nan", "inf", "true", "[]", "[[1]]", "{}", "{a = 1}", "9" * 5000),
    *("2024-01-01", "12:00:00", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00"),
    *('"\\u0000"', '"0s"', '"1e99d"', '"9999999999d"', '"."', '"reports"', '"distinct(dst)"'),
    *(
        '"sum(src)"',
        '"card"',
        '"category"',
        '"score"',
        '"decline"',
        '{a = "x"}',
        "{a = 2024-01-01}",
    ),
    *("{a = 0001-01-01T00:00:00+14:00}", '{"" = 9999-12-31T23:59:59Z}', '["a\\nb"]', "[1.5]"),
]
KEYS = ["file", "until", "after", "values", "holdout", "shadow", "holdout_key", "measure", "rules"]
SQL = """
( ) , * / % - + = <> < || . ; ' " -- /* ? :a @a $1 [1] :: 0 1e999 65 9223372036854775808
AND OR NOT IN IS NULL LIKE BETWEEN CASE WHEN THEN END AS SELECT INTERVAL TRUE
amount tries blocked src time card category score flagged 'a' '' '%' '2024-01-01'
abs( round( hour( lower( coalesce( cast( substr( length( count( INT TEXT
"""


def test_a_written_policy_has_the_same_version(tmp_path):
    odd = ["a,b", '"', "# c", "1E+5", "007", "zoë", "\ufeffd"]
    lists = {
        "short": {"field": "src", "values": odd, "until": {"a.b": "2030-01-01T01:00:00.5+02:00"}},
        "long": {"field": "card", "values": [*odd, *range(200)]},
        "empty": {"field": "dst"},
    }
    rules = rule("short AND\n  category = 'it''s \\'", name='"a" \\ é'), rule("long", holdout=0.1)
    made = policy(*rules, lists=lists, windows={"w": window("src", "1h")}, holdout_key="k")
    made = made.with_listed("long", ["7"], False, datetime(2030, 1, 1, tzinfo=UTC))
    for each, files in (
        (made, [tmp_path / "p.long.txt"]),
        (read_policy(EXAMPLE), []),
        (policy(), []),
    ):
        assert write_policy(each, tmp_path / "p.toml") == files
        assert read_policy(tmp_path / "p.toml").version == each.version


def test_the_version_follows_what_is_said_and_not_how_it_is_saved(tmp_path):
    text, file = EXAMPLE.read_text(), tmp_path / "policy.toml"
    file.write_text(re.sub("#.*", "", text), "utf-16", newline="\r\n")
    assert read_policy(file).version == read_policy(EXAMPLE).version
    file.write_text(text.replace("tries >= 5", "tries >= 6"))
    assert read_policy(file).version != read_policy(EXAMPLE).version


def windows(**specs):
    return {"windows": specs}


def lists(**specs):
    return {"lists": specs}


@pytest.mark.parametrize(
    ("rules", "tables", "cause"),
    [
        (["w > 65"], windows(w=window("src", "1d", "distinct(dst)")), "rule 'w > 65': .*64"),
        (["65 <= w"], windows(w=window("dst", "1d", "reports")), "rule '65 <= w': .*64"),
        ([], windows(w=window("src", "401d")), "window w: it is longer than --expire-after"),
        ([], windows(w=window("src", "soon")), "window w: .*'soon'"),
        ([], windows(w=window("category", "1d")), "window w: by must be one of: src, dst, card"),
        ([], windows(w=window("src", "1d", "avg(amount)")), "window w: measure must be"),
        ([], windows(w=window("src", "1d", "sum(card)")), "window w: what is summed"),
        ([], windows(Amount=window("src", "1d")), "window Amount: amount is a feature"),
        ([], windows(a=window("src", "1d")) | lists(A={"field": "src"}), "two lists or windows"),
        ([], lists(a={"field": "amount"}), "list a: field must be one of"),
        ([], lists(a={"field": "src", "file": "nowhere.txt"}), "list a: Cannot read nowhere.txt"),
        ([], lists(a={"field": "src", "value": []}), "list a: .*value"),
        ([], {"windows": {f"w{n}": window("src", "1d") for n in range(33)}}, "the limit is 32"),
        ([f"amount > {n}" for n in range(501)], {}, "501 rules, and the limit is 500"),
        (["late", "late"], {}, "two rules are called 'late'"),
        (["amount"], {}, "rule 'amount': `when`"),
        (["amount > "], {}, "rule 'amount > ': `when`"),
        ([rule("late", "block")], {}, "rule 'late': then must be one of"),
        ([rule("late", holdout=1)], {}, "rule 'late': .*holdout"),
        ([rule("late", "approve", holdout=0.1)], {}, "rule 'late': a holdout lets"),
        ([rule("late", name="a\x1b[2J")], {}, "one line of text"),
    ],
)
def test_a_bad_policy_is_refused_with_the_part_and_the_cause(rules, tables, cause):
    with pytest.raises(PolicyError, match=cause):
        decided(policy(*rules, **tables), {})


def mangled(lines, random):
    lines, at = list(lines), random.randrange(len(lines))
    key, _, value = lines[at].partition(" = ")
    match random.randrange(6):
        case 0:
            lines[at] = f"{key} = {random.choice(WORDS)}"
        case 1:
            lines.insert(at, f"{random.choice(KEYS)} = {random.choice(WORDS)}")
        case 2:
            lines[at] = random.choice(["", random.choice(lines), key, key.strip("[]"), value])
        case _:
            at = random.choice([n for n, line in enumerate(lines) if line.startswith("when")])
            words, start = lines[at][8:-1].split(), random.randrange(4)
            words[start : start + random.randrange(2)] = random.sample(SQL.split(), 1 + start % 2)
            lines[at] = f"when = ''' {' '.join(words)} '''"
    return "\n".join(lines)


def test_a_mangled_policy_is_refused_by_name_or_runs(tmp_path):
    random, file, ran = Random(0), tmp_path / "policy.toml", 0
    lines = [line for line in re.sub(" *#.*", "", EXAMPLE.read_text()).splitlines() if line]
    for _ in range(1000):
        file.write_text(mangled(lines, random))
        try:
            decided(found := read_policy(file), {}, {"amount": None, "dst": None}, {"amount": 0})
        except PolicyError as refusal:
            message = str(refusal).removeprefix(f"{file}: ")
        else:
            write_policy(found, file)
            assert read_policy(file).version == found.version
            ran += 1
            continue
        assert len(message) < 2000
        assert "`when`" not in message or message.startswith("rule "), message
    assert ran > 30
