"""The differences between spellings that are of no account in any kind of text."""

import html
import re
import unicodedata
from contextlib import suppress

from stream_fusion.values.meaning import Meaning
from stream_fusion.values.normalization import normalize

_ENTITY = re.compile(r"&#?\w{1,8};")
_MOJIBAKE = re.compile("[\xc2-\xc5][^\0-\x7f]|\xe2\u20ac")  # UTF-8 that was read as Windows-1252.
# Joiners stay after letters of Persian and the scripts of India, where they change words.
_INVISIBLE = re.compile(
    "[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|(?<![\u0600-\u0dff])[\u200c\u200d]"
)
# NFKC on everything would also turn 10² into 102.
_WIDE_OR_LIGATURE = re.compile("[\uff01-\uffee\ufb00-\ufb06\u3220-\u3243]+")
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\xb4`", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
)
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese need no gap between words.
_NEEDLESS_GAP = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_SOFT_PUNCTUATION = re.compile(r"[.,;](?= |$)|(?<=[^\W\d])[,;]")
_DOTTED_LETTERS = re.compile(r"(?<![^ (,])[^\W\d](?:\.[^\W\d]|\. [^\W\d](?=\.))+\.?(?![^ ),;])")
_WORD = re.compile(r"[^\W_]+")
# Writers drop the marks of Latin and Greek letters, and in Cyrillic a vowel's stress and the dots
# of `ё`. Any other mark makes another letter.
_ACCENT = re.compile(
    "(?<=[a-zA-Z\xc0-\u02af\u0370-\u03ff])[\u0300-\u036f]+|(?<=\u0435)\u0308"
    "|(?<=[\u0430\u0435\u0438\u043e\u0443\u044b\u044d-\u044f\u0454\u0456])[\u0300\u0301]"
)
_ACCENT_SLOTS = 3
NO_ACCENTS = ("",) * _ACCENT_SLOTS
_STROKED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_INNER_CAPITAL = re.compile("[a-z][A-Z]")
_LONGEST_ACRONYM = 3
_CASED_UNIT = re.compile(r"[0-9] ?([mM](?:Wh?|V|A|Hz|Pa|J|N)|[KMGT][bB](?=ps\b|\b))(?:ps)?\b")
_PATH = re.compile(r"(?:://[^/\s]*+|\w\.[a-z]{2,12}+|^(?=/\w+/))(/\S*[^\s/.,;)])")
_USER = re.compile(r"(?<!\w)\w++@")
_KEY = re.compile(r"[0-9][a-zA-Z]++[0-9]|[A-Z][a-z][0-9][a-zA-Z]$")


def repair(text: str) -> str:
    """Undo what transport does to text: escaping, a wrong encoding, stray and wide characters."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        if _MOJIBAKE.search(text):
            with suppress(UnicodeError):
                text = text.encode("cp1252").decode()
        text = _WIDE_OR_LIGATURE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def plain_marks(text: str) -> str:
    """Typographic quotes and dashes as a keyboard has them."""
    return text if text.isascii() else text.translate(_PLAIN_MARKS)


def fold(text: str) -> str:
    """Repaired text without its case."""
    if text.isascii():
        return text.lower().replace("`", "'")
    return _NEEDLESS_GAP.sub("", normalize("NFC", plain_marks(text).casefold()))


def caseless(text: str) -> str:
    """Text without its case, spacing and Unicode form. Stored keys are made of it: it is fixed.

    >>> caseless(" Menlo\\xa0 PARK")
    'menlo park'
    """
    text = text.lower() if text.isascii() else normalize("NFC", text.casefold())
    return " ".join(text.split())


def unpunctuated(folded: str) -> str:
    """
    >>> unpunctuated("birch, s.a."), unpunctuated("3.5 birch.example")
    ('birch sa', '3.5 birch.example')
    """
    if "." in folded or "," in folded or ";" in folded:
        folded = _SOFT_PUNCTUATION.sub(" ", undotted(folded))
    return " ".join(folded.split())


def undotted(folded: str) -> str:
    """With `s.a.` and `s. a.` as `sa`."""
    if "." not in folded:
        return folded
    return _DOTTED_LETTERS.sub(lambda letters: re.sub("[. ]", "", letters[0]), folded)


def unaccented(folded: str) -> str:
    if folded.isascii():
        return folded
    plain = _ACCENT.sub("", normalize("NFD", folded))
    return normalize("NFC", plain).translate(_STROKED)


def accent_details(parts: list[str]) -> tuple[str, ...]:
    """`Rene` joins `René`, but `René` is not `Renè`. A source may keep only some accents."""
    slots: list[list[str]] = [[] for _ in range(_ACCENT_SLOTS)]
    for place, word in enumerate(sorted(parts, key=unaccented)):
        if unaccented(word) != word:
            slots[place % _ACCENT_SLOTS].append(word)
    return tuple(map(" ".join, slots))


def spelled_out(folded: str) -> str:
    """As those write who have no key for `ü` or `ø`."""
    return folded.translate(_SPELLED_OUT)


def short_forms(table: str) -> dict[str, str]:
    """Commas part the groups. Each is a short form, then the others."""
    groups = [group.split() for group in table.split(",")]
    return {form: group[0] for group in groups for form in group}


def words(folded: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_WORD.findall(unaccented(folded))))


def case_quality(text: str) -> float:
    """Text in one case has lost information, and `Mcnair` a little.

    >>> [case_quality(text) for text in ("IDA MOE", "ida moe", "Ida Moe", "McNair", "IBM")]
    [-1, -1, 0.0, 0.1, 0]
    """
    if text.isupper():
        return -(len(text) > _LONGEST_ACRONYM)
    return -1 if text.islower() else 0.1 * bool(_INNER_CAPITAL.search(text))


def cased_parts(text: str) -> str:
    """What folding must not lose: a unit, a path, a generated key, or an email's user.

    >>> [cased_parts(text) for text in ("5 MW", "ftp://Oak.example/Ab", "0Vm9r2", "Oak 5")]
    ['MW', '/Ab', '0Vm9r2', '']
    """
    parts = _CASED_UNIT.findall(text)
    if "/" in text and not text.isupper():
        parts += _PATH.findall(text)
    if "@" in text:
        parts += _USER.findall(text.lower())
    if text.isalnum() and not (text.isupper() or text.islower()) and _KEY.search(text):
        parts.append(text)
    return "" if not parts or (text.isupper() and text.count(" ") > 1) else " ".join(parts)


def read_text(text: str) -> Meaning:
    folded = fold(text)
    return Meaning(unpunctuated(folded), (), words(folded), quality=case_quality(text))
