"""Hashes a fact's own words into features, which tell a plausible object from a garbled one."""

import re
from collections.abc import Callable
from string import ascii_lowercase, ascii_uppercase, digits
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Floats, Indices
from stream_fusion.core.logistic import SparseFeatures
from stream_fusion.facts.columns import Encoded
from stream_fusion.facts.table import FactTable

_BITS = 17
HALF = 1 << _BITS  # Whole texts and their ends fill half the columns, and single words the rest.

_CLASSES = str.maketrans(ascii_lowercase + ascii_uppercase + digits, "a" * 26 + "A" * 26 + "9" * 10)
_RUN = re.compile(r"(?s)(.)\1*")
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_WORDS = 16
_WORD_SHARES = np.array([words**-0.5 for words in range(1, _MOST_WORDS + 1)])
_WHOLE, _LENGTH = 0, 1  # Places in a description.

Hashes = NDArray[np.uint64]


def shape(text: str) -> str:
    """Return a text's pattern of capitals, small letters and digits, with runs collapsed.

    >>> shape("Menlo Park"), shape("2004-02-04")
    ('Aa Aa', '9-9-9')
    """
    return "".join(_RUN.findall(text[:40].translate(_CLASSES))[:8])


def wording_features(table: FactTable) -> SparseFeatures:
    """Build hashed features of each fact's text, also crossed with its extractors."""
    subject = _hashes(table.subject, _describe_subject)
    relation = _hashes(table.relation, _describe)
    object_ = _hashes(table.objects, _describe)
    text_hashes = np.hstack([subject, relation, object_, relation[:, [_WHOLE]] * _MIXER + object_])
    # Extractors have habits: one is good at a relation, another only when its object is short.
    fact = table.fact_of_vote
    extractor = _hashes(Encoded(table.extractor_of_vote, table.extractors), lambda name: [name])
    traits = np.column_stack([relation[:, _WHOLE], relation[:, _LENGTH], object_[:, _LENGTH]])
    habits = np.hstack([extractor, extractor * _MIXER + traits[fact]])

    facts = np.arange(len(table))
    blocks = [
        _block(facts, text_hashes, np.ones(len(table)), 0),
        _block(fact, habits, 1 / np.sqrt(table.votes[fact]), text_hashes.shape[1]),
        # With the votes beside them, the words learn only what the votes do not tell.
        (facts, np.zeros_like(facts), 2 * np.log(table.votes)),
        _words(table.relation, "relation"),
        _words(table.object, "object"),
    ]
    rows, columns, amounts = map(np.concatenate, zip(*blocks, strict=True))
    return SparseFeatures(rows, columns, amounts, len(table), 2 * HALF)


def _words(texts: Encoded[str], part: str) -> tuple[Indices, Indices, Floats]:
    """Return the sparse entries for each word, and for the endings of the first and last words.

    The endings show the grammar.
    """

    def marked(text: str) -> list[str]:
        words = text.split() or [""]
        endings = f"<{words[0][-2:]}", f">{words[-1][-2:]}"
        return [*endings, *[f" {word}" for word in words[:_MOST_WORDS]]]

    rows, names = texts.explode(marked)
    columns = names.array(lambda name: HALF + crc32((part + name).encode()) % HALF)
    shares = _WORD_SHARES[np.bincount(rows)[rows] - 3]
    return rows, columns, np.where(names.array(lambda name: name[0] == " "), shares, 1)


def _describe(text: str) -> list[str]:
    """Return a text's folded form, its word count, its first and last words, and its shape."""
    words = text.casefold().split() or [""]
    return [" ".join(words), str(min(len(words), 6)), words[0], words[-1], shape(text)]


def _describe_subject(text: str) -> list[str]:
    """Return a subject's word count, and its first word if it has several.

    An id reveals nothing, but the subjects of open extraction are phrases.
    """
    words = text.casefold().split()
    return [str(min(len(words), 6)), words[0] if len(words) > 1 else ""]


def _hashes(texts: Encoded[str], describe: Callable[[str], list[str]]) -> Hashes:
    """Return a row for each text, with a hash of each part of its description."""
    return texts.array(lambda text: list(map(crc32, map(str.encode, describe(text)))), np.uint64)


def _block(
    rows: Indices, hashes: Hashes, values: Floats, first_kind: int
) -> tuple[Indices, Indices, Floats]:
    """Return the sparse entries for these hashes, salting each column so that it hashes apart."""
    width = hashes.shape[1]
    kinds = np.arange(first_kind, first_kind + width, dtype=np.uint64) << np.uint64(32)
    columns = (hashes + kinds) * _MIXER >> np.uint64(64 - _BITS)
    return rows.repeat(width), columns.astype(np.intp).ravel(), values.repeat(width)
