"""Parses identifiers and version numbers into canonical forms."""

import math
import re

from stream_fusion.values.folding import fold, words
from stream_fusion.values.meaning import Kind, Meaning

_SEPARATOR = re.compile(r" - |(?<=[\w)])-(?=.)|[ ()]")
_SEPARATOR_BESIDE_LETTER = re.compile(r"(?<=[a-z])[- ](?=\w)|(?<=\d)[- ](?=[a-z])")
_LONG_CODE_DIGITS = 7  # With this many digits, separators are only for readability.
_HYPHENATED = re.compile(r"([0-9]++)-(?=[0-9])")
_DIGITS = re.compile(r"([0-9]+)(\.0)?")
_VERSION = re.compile(
    r"(?:v|ver\.?|version)? ?([0-9]{1,9}(?:\.[0-9]{1,9}){0,4})(?:[-_. ]?([a-z][a-z0-9.]*))?(\+\S+)?"
)
_DOT_BESIDE_LETTER = re.compile(r"(?<!\d)\.|\.(?!\d)")
_VERSION_BASE = 10_000


def read_code(text: str, kind: Kind) -> Meaning | None:
    """Parse an identifier without its cosmetic separators, or return None if it has no digit.

    `C-39` equals `C39` and `555-0100` equals `5550100`, but `1-23` differs from `12-3`.
    """
    if kind.zero_padded and (found := _DIGITS.fullmatch(text)):
        digits = found[1].lstrip("0") or "0"
        quality = (digits != found[1]) - bool(found[2])
        return Meaning(digits, (), (digits,), float(digits), quality)
    if not (count := sum(map(str.isdigit, text))):
        return None
    folded = fold(text)
    separator = _SEPARATOR if count >= _LONG_CODE_DIGITS else _SEPARATOR_BESIDE_LETTER
    canonical = folded if folded.isalnum() else separator.sub("", folded)
    magnitude = float(canonical) if canonical.isdecimal() else math.nan
    details = ("", "", numbers) if (numbers := hyphenated_numbers(folded)) else ()
    return Meaning(canonical, details, words(folded), magnitude, -text.islower() / 2)


def hyphenated_numbers(text: str) -> str:
    """Return the groups of digits that a hyphen and another digit follow, joined by spaces.

    A spelling may leave its hyphens out. But hyphens in different places make different numbers, as
    in the number of a parcel.
    """
    return " ".join(_HYPHENATED.findall(text)) if "-" in text else ""


def read_version(text: str, kind: Kind) -> Meaning | None:
    """Parse a version number, or return None. A leading `v` and trailing zeros do not count.

    >>> [read_version(text, Kind()).canonical for text in ("v3.10.0", "3.1", "3.1-RC1")]
    ['3.10', '3.1', '3.1-rc1']
    """
    if not (found := _VERSION.fullmatch(text.lower())):
        return None
    parts, stage = found[1].split("."), found[2] or ""
    stated = len(parts)
    while len(parts) > 1 and not int(parts[-1]):
        parts.pop()
    padded = [*map(int, parts), 0, 0, 0][:4]
    magnitude = sum(part * _VERSION_BASE ** (2.0 - place) for place, part in enumerate(padded))
    return Meaning(
        ".".join(parts) + (stage and f"-{_DOT_BESIDE_LETTER.sub('', stage)}"),
        (found[3] or "",),
        tuple(".".join(parts[:length]) for length in range(1, len(parts) + 1)),
        magnitude - _prerelease_offset(stage),
        stated + bool(found[3]),
    )


def _prerelease_offset(stage: str) -> float:
    """Return how much to subtract from a pre-release, so that it sorts before its release.

    The amount is less than one patch, and puts alpha, beta and rc in that order.
    """
    if not stage:
        return 0.0
    number = re.sub(r"\D", "", stage)[:2]
    return 0.5 - (ord(stage[0]) - ord("a")) / 100 - int(number or 0) / 10_000
