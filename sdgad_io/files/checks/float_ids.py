"""Ids such as `17.0`. One missing cell makes pandas write a column of whole numbers so.

An id keeps its spelling wherever it is stored, so only what meets it is spelt anew.
"""

import re

from sdgad_io.values import parsing

_is_whole = re.compile(r"0|-?[1-9][0-9]*").fullmatch


def is_float(word: str) -> bool:
    return parsing.category(word) != word


def spelt_like(word: str, example: str) -> str:
    """A whole number, with as many zeros after it as `example` has. Other text stays as it is."""
    whole = parsing.category(word)
    if not _is_whole(whole):
        return word
    _, point, zeros = example.partition(".")
    return whole + point + zeros if is_float(example) else whole
