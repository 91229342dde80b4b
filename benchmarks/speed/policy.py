"""The policy that the benchmarks decide by: 20 rules, 5 windows and a list of a million."""

from pathlib import Path

import tomli_w

_LISTED = 1_000_000
_WINDOWS = {
    "tries": ("src", "10min", "count"),
    "spent": ("src", "1d", "sum(amount)"),
    "payees": ("src", "1d", "distinct(dst)"),
    "takings": ("dst", "1h", "count"),
    "frauds": ("dst", "30d", "reports"),
}
_RULES = {
    "decline": [
        "blocked",
        "tries >= 5 AND amount < 5",
        "tries >= 12",
        "frauds >= 3 AND amount > 100",
        "score >= 0.999",
        "payees >= 20 AND spent > 2000",
        "spent + amount > 20000",
    ],
    "challenge": [
        "category = 'electronics' AND amount > 2500",
        "category IN ('travel', 'digital') AND tries >= 4 AND amount > 200",
        "takings = 0 AND amount > 5000",
        "hour(time) BETWEEN 1 AND 4 AND amount > 1500",
        "flagged AND amount > 1000",
        "payees >= 10 AND amount > 300",
        "dst IS NULL AND amount > 800",
    ],
    "review": [
        "spent / tries > 3000",
        "takings > 5000 AND amount > 400",
        "frauds > 0 AND score > 0.5",
        "category = 'transfer' AND amount % 1000 = 0",
        "late AND flagged",
        "src LIKE 'test-%'",
    ],
}


def write_policy(folder: Path) -> Path:
    """The list has every thousandth simulated account, and strangers."""
    if not (path := folder / "policy.toml").exists():
        values = (f"a{n}" if n % 1000 == 0 else f"stranger-{n}" for n in range(_LISTED))
        (folder / "blocked.txt").write_text("\n".join(values))
        keys = "by", "over", "measure"
        tables = {
            "lists": {"blocked": {"field": "src", "file": "blocked.txt"}},
            "windows": {
                name: dict(zip(keys, spec, strict=True)) for name, spec in _WINDOWS.items()
            },
            "rules": [
                {"name": when, "when": when, "then": then}
                for then, conditions in _RULES.items()
                for when in conditions
            ],
        }
        path.write_text(tomli_w.dumps(tables))
    return path
