"""Hashed features of a fact's own words, which tell a plausible object from a garbled one."""

import re
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase, digits
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Floats, GroupIndex, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.facts.table import FactTable

_BITS = 17
HALF = 1 << _BITS  # Whole texts and their ends fill half the columns, and single words the rest.

_CLASSES = str.maketrans(ascii_lowercase + ascii_uppercase + digits, "a" * 26 + "A" * 26 + "9" * 10)
_RUN = re.compile(r"(?s)(.)\1*")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_WORDS = 16
_WHOLE, _LENGTH = 0, 1  # Places in a description.

Hashes = NDArray[np.uint64]


def shape(text: str) -> str:
    """
    >>> shape("Menlo Park"), shape("2004-02-04")
    ('Aa Aa', '9-9-9')
    """
    return "".join(_RUN.findall(text[:40].translate(_CLASSES))[:8])


def wording_features(table: FactTable) -> SparseFeatures:
    subject = _hashes([key.subject for key in table.keys], _describe_subject)
    relation = _hashes([key.relation for key in table.keys], _describe)
    object_ = _hashes(table.objects, _describe)
    own = np.hstack([subject, relation, object_, relation[:, [_WHOLE]] * _MIXER + object_])
    # Extractors have habits: one is good at a relation, another only when its object is short.
    fact = table.fact_of_vote
    extractor = _hashes(table.extractors, lambda name: [name])[table.extractor_of_vote]
    traits = np.column_stack([relation[:, _WHOLE], relation[:, _LENGTH], object_[:, _LENGTH]])
    habits = np.hstack([extractor, extractor * _MIXER + traits[fact]])

    facts = np.arange(len(table))
    blocks = [
        _block(facts, own, np.ones(len(table)), 0),
        _block(fact, habits, 1 / np.sqrt(table.votes[fact]), own.shape[1]),
        # With the votes beside them, the words learn only what the votes do not tell.
        (facts, np.zeros_like(facts), 2 * np.log(table.votes)),
        _words([key.relation for key in table.keys], "relation"),
        _words([key.object for key in table.keys], "object"),
    ]
    rows, columns, amounts = map(np.concatenate, zip(*blocks, strict=True))
    return SparseFeatures(rows, columns, amounts, len(table), 2 * HALF)


def _words(texts: list[str], part: str) -> tuple[Indices, Indices, Floats]:
    """The cells for each word, and for the first and last words' endings, which show grammar."""
    cells: dict[str, tuple[list[int], list[float]]] = {}
    for text in set(texts):
        words = text.split() or [""]
        own = [f" {word}" for word in words[:_MOST_WORDS]]
        names = f"<{words[0][-2:]}", f">{words[-1][-2:]}", *own
        columns = [HALF + crc32((part + name).encode()) % HALF for name in names]
        cells[text] = columns, [1, 1, *[len(own) ** -0.5] * len(own)]
    found = list(map(cells.__getitem__, texts))
    return (
        np.arange(len(texts)).repeat([len(columns) for columns, _ in found]),
        np.array([column for columns, _ in found for column in columns], np.intp),
        np.array([value for _, values in found for value in values], np.float64),
    )


def _describe(text: str) -> list[str]:
    words = text.casefold().split() or [""]
    return [" ".join(words), str(min(len(words), 6)), words[0], words[-1], shape(text)]


def _describe_subject(text: str) -> list[str]:
    """Nothing for an id, but open extraction's subjects are phrases."""
    words = text.casefold().split()
    return [str(min(len(words), 6)), words[0] if len(words) > 1 else ""]


def _hashes(texts: list[str], describe: Callable[[str], list[str]]) -> Hashes:
    rows = [[crc32(part.encode()) for part in describe(text)] for text in dict.fromkeys(texts)]
    return np.array(rows, np.uint64)[GroupIndex.by_value(texts).of]


def _block(
    rows: Indices, hashes: Hashes, values: Floats, first_kind: int
) -> tuple[Indices, Indices, Floats]:
    """The cells for these hashes. Each of their columns is a kind, hashed apart from the rest."""
    width = hashes.shape[1]
    kinds = np.arange(first_kind, first_kind + width, dtype=np.uint64) << np.uint64(32)
    columns = (hashes + kinds) * _MIXER >> np.uint64(64 - _BITS)
    return rows.repeat(width), columns.astype(np.intp).ravel(), values.repeat(width)
