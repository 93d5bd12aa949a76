"""Unicode normalization that takes no longer than sorting, whatever the text.

`unicodedata.normalize` puts combining marks in order by insertion, which takes quadratic time: half
a minute for one value of 85,000 marks. It is linear if the marks are already in order, so long runs
of them are sorted here first. The result is the same, which matters because stored keys use it.
"""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

# Every combining mark, and every character that decomposes into one, is in this class.
_LONG_RUN = re.compile(r"[^\w\s\0-\x7f]{32,}")


def normalize(form: Literal["NFC", "NFD"], text: str) -> str:
    """Return what `unicodedata.normalize` returns.

    >>> normalize("NFC", "e\\u0301") == "\\xe9"
    True
    """
    return unicodedata.normalize(form, _LONG_RUN.sub(_in_canonical_order, text))


def as_utf8(texts: Sequence[str]) -> list[bytes]:
    """Encode texts for hashing, also those with half of a surrogate pair."""
    try:
        return list(map(str.encode, texts))  # Naming an error handler slows every call.
    except UnicodeEncodeError:
        return [text.encode("utf-8", "surrogatepass") for text in texts]


def _in_canonical_order(run: re.Match[str]) -> str:
    """Decompose a run of characters, and sort its combining marks by combining class."""
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    stretches = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(marks, key=unicodedata.combining)) for _, marks in stretches)
