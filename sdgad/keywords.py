"""Keyword arguments as settings. Variables and TOML files have no say here."""

from typing import Any

from msgspec import Struct

from sdgad_schemas.settings.sources import Sources, describe, refuse_unknown


def sources_of(keywords: dict[str, Any], *groups: type[Struct]) -> Sources:
    known = [setting.key for group in groups for setting in describe(group)]
    refuse_unknown(keywords, known, "among the keywords")
    # NumPy's numbers and a DataFrame's `columns` become plain ones.
    plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in keywords.items()}
    return Sources(plain, environ={})
