"""Augments entities with new wrong claims, made by cutting values to other values' formats.

This is the paper's appendix D, algorithms 6 and 7.
"""

import re
from difflib import SequenceMatcher

import numpy as np

from stream_fusion.core.group_index import Flags
from stream_fusion.records.batch import NO_CLAIM, Column

_RUN = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
_LONGEST_MAPPED = 200


def format_mapping(text: str) -> tuple[list[str], list[str]]:
    """Return the text's format symbols, and the piece of text behind each.

    >>> " ".join(format_mapping("New York-#401H3")[0])
    'S2   S2 - # T2 S1 T1'
    """
    runs = _RUN.findall(text[:_LONGEST_MAPPED])
    return [_symbol(run) for run in runs], runs


def reformat(text: str, like: str) -> str:
    """Return the longest piece of the text whose format also occurs in `like`.

    >>> reformat("New York-#401H3", like="Toronto-#21LG")
    'York-#401'
    """
    symbols, runs = format_mapping(text)
    matcher = SequenceMatcher(None, symbols, format_mapping(like)[0], autojunk=False)
    start, _, length = matcher.find_longest_match()
    return "".join(runs[start : start + length])


def augment(column: Column, is_wrong: Flags, rng: np.random.Generator) -> Column:
    """Reformat the text in these rows, each like that of a random row."""
    cells = [None if code == NO_CLAIM else column.values[code] for code in column.codes.tolist()]
    texts = [cell for cell in cells if isinstance(cell, str)]
    for row in np.flatnonzero(is_wrong).tolist():
        if isinstance(text := cells[row], str):
            cells[row] = reformat(text, texts[rng.integers(len(texts))]).strip() or text
    return Column.of(cells)


def _symbol(run: str) -> str:
    """Return a run's format symbol: T for digits, S for letters, or else the character.

    T and S are followed by 1 for a single character, and by 2 for more.
    """
    length = min(len(run), 2)
    return f"T{length}" if run.isdecimal() else f"S{length}" if run.isalnum() else run
