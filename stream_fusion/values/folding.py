"""Removes the differences between spellings that matter in no kind of text, such as case."""

import html
import re
import unicodedata

from stream_fusion.values.meaning import Meaning
from stream_fusion.values.normalization import normalize

_ENTITY = re.compile(r"&#?\w{1,8};")
# A first and a later byte of UTF-8, read as Windows-1252 or Latin-1. Only such text needs ftfy.
_MOJIBAKE = re.compile(f"[\xc2-\xf4][\x80-\xbf{bytes(range(128, 160)).decode('cp1252', 'ignore')}]")
_LONGEST_REPAIRED = 10_000
# A raised digit changes a number, so `sup` is not among these.
_INLINE_TAG = re.compile(r"</?(?:[abiu]|em|strong|span|font|sub)(?: [\w-]+=[^<>]{0,200})?>", re.I)
_BLOCK_TAG = re.compile(r"</?(?:p|div|br)(?: [\w-]+=[^<>]{0,200})? ?/?>", re.I)
_WRAPPED = re.compile(r'=?"([^"]*)"|\*\*([^*]+)\*\*|`([^`]+)`')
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
# Keyboards and old encodings give one letter for the other: Arabic's yeh and kaf for Persian's, and
# a cedilla for Romanian's comma. Arabic's tatweel only stretches a word.
_USUAL_LETTERS = str.maketrans("\u06cc\u06a9\u0219\u021b", "\u064a\u0643\u015f\u0163", "\u0640")
_TURKISH_CAPITALS = re.compile("[İĞŞ]")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese need no gap between words.
_NEEDLESS_GAP = re.compile(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_SOFT_PUNCTUATION = re.compile(r"[.,;](?= |$)|(?<=[^\W\d])[,;]")
_DOTTED_LETTERS = re.compile(r"(?<![^ (,])[^\W\d](?:\.[^\W\d]|\. [^\W\d](?=\.))+\.?(?![^ ),;])")
_WORD = re.compile(r"[^\W_]+")
_GAPS_AS_SPACES = bytes(code if _WORD.match(chr(code)) else ord(" ") for code in range(256))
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
    """Undo damage from transport: HTML escapes, a wrong encoding, invisible and wide characters."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if not text.isascii():
        if len(text) <= _LONGEST_REPAIRED and _MOJIBAKE.search(text):
            from ftfy import fix_encoding

            text = fix_encoding(text)
        text = _WIDE_OR_LIGATURE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
        text = normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def unmarked(text: str) -> str:
    """Remove HTML's tags for style, and quotes or Markdown's marks around the whole text.

    >>> [unmarked(text) for text in ('="007"', "**Oslo**", "An <i>oak</i>", '"A" or "B"', "<none>")]
    ['007', 'Oslo', 'An oak', '"A" or "B"', '<none>']
    """
    if "<" in text and ("</" in text or "<br" in text.lower()):
        text = " ".join(_BLOCK_TAG.sub(" ", _INLINE_TAG.sub("", text)).split())
    if text[-1:] in '"*`' and (found := _WRAPPED.fullmatch(text)):
        return found[found.lastindex or 0].strip()
    return text


def plain_marks(text: str) -> str:
    """Replace typographic quotes and dashes with their ASCII forms."""
    return text if text.isascii() else text.translate(_PLAIN_MARKS)


def fold(text: str) -> str:
    """Case-fold text that has already been repaired, and make its quotes and dashes plain."""
    if text.isascii():
        return text.lower().replace("`", "'")
    folded = normalize("NFC", plain_marks(text).replace("İ", "i").casefold())
    return _NEEDLESS_GAP.sub("", folded.translate(_USUAL_LETTERS))


def caseless(text: str) -> str:
    """Normalize a text's case, spacing and Unicode form.

    Stored keys are made from the result, so this function must never change.

    >>> caseless(" Menlo\xa0 PARK")
    'menlo park'
    """
    text = text.lower() if text.isascii() else normalize("NFC", text.casefold())
    return " ".join(text.split())


def unpunctuated(folded: str) -> str:
    """Remove the periods, commas and semicolons that only separate or abbreviate words.

    >>> unpunctuated("birch, s.a."), unpunctuated("3.5 birch.example")
    ('birch sa', '3.5 birch.example')
    """
    if "." in folded or "," in folded or ";" in folded:
        folded = _SOFT_PUNCTUATION.sub(" ", undotted(folded))
    return " ".join(folded.split())


def undotted(folded: str) -> str:
    """Remove the dots from abbreviations, so that `s.a.` and `s. a.` become `sa`."""
    if "." not in folded:
        return folded
    return _DOTTED_LETTERS.sub(lambda letters: re.sub("[. ]", "", letters[0]), folded)


def unaccented(folded: str) -> str:
    """Remove the accents that writers commonly drop, and replace letters such as `ø` and `æ`."""
    if folded.isascii():
        return folded
    plain = _ACCENT.sub("", normalize("NFD", folded))
    return normalize("NFC", plain).translate(_STROKED)


def accent_details(parts: list[str]) -> tuple[str, ...]:
    """Return the accented words, spread over a fixed number of `Meaning.details` slots.

    As a result, `Rene` matches `René`, but `René` does not match `Renè`. There are several slots
    because a source may keep only some of the accents.
    """
    slots: list[list[str]] = [[] for _ in range(_ACCENT_SLOTS)]
    for place, word in enumerate(sorted(parts, key=unaccented)):
        if unaccented(word) != word:
            slots[place % _ACCENT_SLOTS].append(word)
    return tuple(map(" ".join, slots))


def spelled_out(folded: str) -> str:
    """Transliterate letters such as `ü` and `ø` to `ue` and `oe`, as on a keyboard without them."""
    return folded.translate(_SPELLED_OUT)


def short_forms(table: str) -> dict[str, str]:
    """Parse a table such as `"st street, rd road"` into a map from each word to its short form.

    Commas separate the groups, and the first word of each group is its short form.
    """
    groups = [group.split() for group in table.split(",")]
    return {form: group[0] for group in groups for form in group}


def words(folded: str) -> tuple[str, ...]:
    """Return the distinct words of the text, in order and without accents."""
    if folded.isascii():
        found = folded.encode().translate(_GAPS_AS_SPACES).decode().split()
    else:
        found = _WORD.findall(unaccented(folded))
    return tuple(found if len(set(found)) == len(found) else dict.fromkeys(found))


def case_quality(text: str) -> float:
    """Score how well a spelling preserves its capitalization.

    Text in a single case has lost information, and `Mcnair` has lost a little.

    >>> [case_quality(text) for text in ("IDA MOE", "ida moe", "Ida Moe", "McNair", "IBM")]
    [-1, -1, 0.0, 0.1, 0]
    """
    if text.isupper():
        return -(len(text) > _LONGEST_ACRONYM)
    return -1 if text.islower() else 0.1 * bool(_INNER_CAPITAL.search(text))


def cased_parts(text: str) -> str:
    """Return the parts that must match exactly: a unit, a path, a generated key or an email's user.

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
    """Parse free text, ignoring its case and light punctuation.

    In Turkish, `I` is the capital of a dotless letter, so such text has a second reading.
    """
    folded, others = fold(text), tuple[str, ...]()
    if not text.isascii() and "I" in text and _TURKISH_CAPITALS.search(text):
        others = (unpunctuated(fold(text.replace("I", "\u0131"))),)
    quality = case_quality(text)
    return Meaning(unpunctuated(folded), (), words(folded), quality=quality, partial=others)
