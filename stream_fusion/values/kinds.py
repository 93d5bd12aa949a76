"""Defines the kinds of attribute, each with its own rules for which spellings are one value."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from stream_fusion.values.addresses import read_postcode, read_street
from stream_fusion.values.code_lists import read_country, read_currency, read_subdivision
from stream_fusion.values.codes import read_code, read_version
from stream_fusion.values.dates import could_be_time, read_time
from stream_fusion.values.folding import (
    cased_parts,
    fold,
    plain_marks,
    read_text,
    repair,
    unaccented,
    unmarked,
    words,
)
from stream_fusion.values.identifiers import isbn_10_of, read_doi
from stream_fusion.values.internet import read_email, read_url
from stream_fusion.values.lists import items_of
from stream_fusion.values.lossy_copies import may_show_loss
from stream_fusion.values.meaning import CLEARED, MAX_DETAILS, Kind, Meaning, Value
from stream_fusion.values.normalization import as_utf8, normalize
from stream_fusion.values.numbers import read_number
from stream_fusion.values.phones import read_phone
from stream_fusion.values.placeholders import is_null_word, is_placeholder, is_placeholder_name
from stream_fusion.values.proper_names import read_company, read_people, read_proper_name
from stream_fusion.values.quantities import read_amount

LONGEST_PARSED = 80  # Longer text is no number, time or code.
_LONGEST_NAME = 2048  # Nor is this a name or an address.
_DEEPEST = 8  # Deeper parts of an object are compared as they are.
_DIGIT = re.compile(r"\d")
_NO_TIME = re.compile(r"\(?[0-9]{3}[-) ]|[A-Z]{1,2}-?[0-9]+$")  # This saves a slow parse.
_LINK = re.compile(r"://[^/\s]*[.:]|://[^/\s]*+/\S*\.")
_YES = "true t yes y 1 1.0 on ja j oui si s sim vrai wahr verdadero vero tak ano igen kylla evet "
_NO = "false f no n 0 0.0 off nein nee nej nei non nao faux falsch falso nie ne nem ei hayir "
_YES += "da ya waar verdadeiro prawda sant да так истина \u03bd\u03b1\u03b9 はい 是 예 نعم כן"
_NO += "nu tidak onwaar falsz usant нет ні ложь οχι いいえ 否 아니요 아니오 لا לא"
_FLAGS = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0)
# People type these to get past a field that demands digits.
_FILLER_DIGITS = {digit * length for digit in "019" for length in range(8, 13)} | {"1234567890"}

_UNREAD = Meaning("")

Parser = Callable[[str, Kind], Meaning | None]


def read_boolean(text: str, kind: Kind) -> Meaning | None:
    """Parse a yes or a no in any of many languages, or return None."""
    flag = _FLAGS.get(unaccented(fold(text)).removesuffix("."))
    return None if flag is None else Meaning(str(flag), magnitude=flag)


def _read_any(text: str, kind: Kind) -> Meaning | None:
    """Parse a value of unknown kind as a phone, DOI, number, time, email or URL, if it is one."""
    if len(text) <= LONGEST_PARSED and _DIGIT.search(text):
        if text in _FILLER_DIGITS:
            return Meaning(text, is_placeholder=True)
        meaning = read_phone(text, kind) if text[0] == "+" else "/" in text and read_doi(text)
        meaning = meaning or read_number(text, kind)
        meaning = meaning or (not _NO_TIME.match(text) and read_time(text, kind))
        if meaning := meaning or read_phone(text, kind):
            return meaning
    return (read_email(text, kind) or read_url(text, kind)) if "." in text else None


def _read_identifier(text: str, kind: Kind) -> Meaning | None:
    """Parse a value of a code attribute. An ISBN-13 is the fuller form of its ISBN-10."""
    meaning = _read_any_code(text, kind)
    if meaning and (isbn := isbn_10_of(text)) and (older := _read_any_code(isbn, kind)):
        return replace(meaning, details=(), partial=(older.canonical,), quality=meaning.quality + 2)
    return meaning


def _read_any_code(text: str, kind: Kind) -> Meaning | None:
    """Parse a value of a code attribute, first as any recognizable kind and then as a code."""
    is_digits = kind.zero_padded and text.removesuffix(".0").isdigit()
    if meaning := None if is_digits else _read_any(text, kind):
        return meaning
    return (meaning := read_code(text, kind)) and _with_case(meaning, text)


def _read_amount(text: str, kind: Kind) -> Meaning | None:
    """Parse a number, and mark filler such as `99999999` as a placeholder."""
    meaning = read_amount(text, kind)
    is_filled = meaning and meaning.magnitude and text in _FILLER_DIGITS
    return replace(meaning, is_placeholder=True) if meaning and is_filled else meaning


def _is_placeholder_street(text: str) -> bool:
    return is_null_word(text) or is_placeholder_name(text)


def _never(text: str) -> bool:
    return False


def _always(text: str) -> bool:
    return True


def _could_be_number(text: str) -> bool:
    """Return whether unparsed text may be an amount with a unit, and is no date or the like."""
    return bool(_DIGIT.search(text)) and not _read_any(text, Kind())


def _could_be_phone(text: str) -> bool:
    """Return whether unparsed text may hold several phone numbers, or one with a remark."""
    return len(_DIGIT.findall(text)) > 6 and not _read_any(text, Kind())


def _could_be_code(text: str) -> bool:
    """Return whether unparsed text may be a code. Letters alone can be, but not a sentence."""
    return text.count(" ") < 2 or bool(_DIGIT.search(text))


def _could_be_name(text: str) -> bool:
    """Return whether the text has a letter, and is no email or web address."""
    return any(map(str.isalpha, text)) and not (
        ("@" in text and read_email(text, Kind())) or "://" in text
    )


class _Reader(NamedTuple):
    """Holds the functions that read the values of one kind."""

    parse: Parser | None = None
    as_words: Callable[[str], Meaning] = read_text  # This reads what the parser declines.
    could_fit: Callable[[str], bool] = _always  # Declined text that fails this test is invalid.
    is_null: Callable[[str], bool] = is_null_word
    longest: int = LONGEST_PARSED


_READERS = {
    "auto": _Reader(_read_any, is_null=_never, longest=_LONGEST_NAME),
    "text": _Reader(is_null=_never),
    "exact": _Reader(is_null=_never),
    "name": _Reader(None, read_people, _could_be_name, is_placeholder_name),
    "company": _Reader(None, read_company, _could_be_name, is_placeholder_name),
    "proper_name": _Reader(None, read_proper_name, _could_be_name, is_placeholder_name),
    "street": _Reader(None, read_street, _could_be_name, _is_placeholder_street),
    "postcode": _Reader(read_postcode, could_fit=_never),
    "phone": _Reader(read_phone, could_fit=_could_be_phone),
    "email": _Reader(read_email, could_fit=lambda text: text.count("@") > 1, longest=_LONGEST_NAME),
    "url": _Reader(
        read_url, could_fit=lambda text: bool(_LINK.search(text)), longest=_LONGEST_NAME
    ),
    "boolean": _Reader(read_boolean, could_fit=_never),
    "number": _Reader(_read_amount, could_fit=_could_be_number),
    "time": _Reader(read_time, could_fit=could_be_time),
    "code": _Reader(_read_identifier, could_fit=_could_be_code),
    "version": _Reader(read_version, could_fit=lambda text: bool(_DIGIT.search(text))),
    "country": _Reader(read_country),
    "subdivision": _Reader(read_subdivision),
    "currency": _Reader(read_currency),
    "list": _Reader(),
}
# The keys are the names that a config may give.
KINDS = {name: Kind(name) for name in _READERS} | {
    "time_day_first": Kind("time", "day_first"),
    "time_month_first": Kind("time", "month_first"),
}


def interpret(kind: Kind, value: Value, in_full: bool = True) -> Meaning:
    """Parse a value into its meaning in an attribute of this kind.

    Unless `in_full` is set, the result only says whether it is a placeholder or invalid.

    >>> [interpret(Kind("text"), text).is_placeholder for text in ("N/A", "NA", "Null")]
    [True, False, False]
    """
    if kind.name == "list" and value != CLEARED:
        return _read_list(value, kind)
    if type(value) is not str:
        return _interpret_json(kind, value)
    if value.isascii() and "&" not in value:  # In this usual case, only spaces need repair.
        text = " ".join(value.split())
        flaws = int(text != value)
    else:
        text = plain_marks(repaired := repair(value))
        # `Ren&eacute;` is worse than `Rene`, for all its accent.
        is_damaged = len(repaired) < len(normalize("NFC", " ".join(value.split())))
        flaws = (repaired != value) + 2 * is_damaged
    if ("<" in text or text[-1:] in '"*`') and kind.name != "exact":
        marked, text = text, unmarked(text)
        flaws += 2 * (text != marked)
    parse, _, _, _, longest = _READERS[kind.name]
    meaning = parse(text, kind) if parse and 0 < len(text) <= longest else None
    meaning = meaning or _read_words(value, text, kind, in_full)
    if in_full and may_show_loss(text) and kind.name != "exact":
        meaning = replace(meaning, may_be_copy=True)
    return replace(meaning, quality=meaning.quality - flaws) if flaws else meaning


def as_json(value: Value) -> str:
    """Return the value as JSON with sorted keys."""
    return json.dumps(value, sort_keys=True, default=str)


def spellings_of(values: list[Value]) -> list[bytes]:
    """Return the bytes by which each value's spelling is told from others."""
    if set(map(type, values)) <= {str}:
        return as_utf8(values)
    # The mark keeps the number 1 and the text "1" apart. UTF-8 never holds it.
    return [
        value.encode("utf-8", "surrogatepass")
        if type(value) is str
        else as_json(value).encode() + b"\xff"
        for value in values
    ]


def plain_text(value: Value) -> str:
    """Return the value as the repaired text that `interpret` passes to a kind's parser.

    >>> plain_text(" 1\u2019200 "), plain_text(1e-7), plain_text(True)
    ("1'200", '0.0000001', 'true')
    """
    if isinstance(value, str):
        return unmarked(plain_marks(repair(value)))
    is_decimal = isinstance(value, float | Decimal)
    return format(Decimal(str(value)), "f") if is_decimal else as_json(value)


def _read_words(value: str, text: str, kind: Kind, in_full: bool) -> Meaning:
    """Read text that no parser accepted as words, and mark it if it is a placeholder or invalid."""
    if value == CLEARED:
        return Meaning(CLEARED)
    folded, reader = fold(text), _READERS[kind.name]
    if is_placeholder(text, folded) or reader.is_null(text):
        return Meaning(folded, is_placeholder=True)
    if kind.name == "exact":
        return Meaning(value, pieces=words(folded))
    as_words = reader.as_words if len(text) <= _LONGEST_NAME else read_text
    meaning = _with_case(as_words(text), text) if in_full else _UNREAD
    return meaning if reader.could_fit(text[:_LONGEST_NAME]) else replace(meaning, is_invalid=True)


def _with_case(meaning: Meaning, text: str) -> Meaning:
    """Store the text's case-sensitive parts, if it has any, as the meaning's last detail."""
    if not (cased := cased_parts(text)):
        return meaning
    details = (*meaning.details, *[""] * MAX_DETAILS)[: MAX_DETAILS - 1]
    return replace(meaning, details=(*details, cased))


def _interpret_json(kind: Kind, value: Value) -> Meaning:
    """Parse a value that is not a string. Objects are compared by their parts."""
    if isinstance(value, list | dict):
        items = value if isinstance(value, list) else []
        pieces = tuple(dict.fromkeys(map(fold, map(str, items))))
        flaws: list[float] = []
        parts = (
            _parts(value, flaws) if isinstance(value, dict) or dict in map(type, items) else value
        )
        return Meaning(
            f"\0{as_json(parts)}", (), pieces, quality=sum(flaws), is_placeholder=not parts
        )
    return interpret(replace(kind, decimal_mark=None), plain_text(value))  # JSON has one locale.


def _parts(value: Value | None, flaws: list[float], depth: int = 0) -> Value | None:
    """Return the value with each part in its canonical form, and without the parts that are empty.

    The quality of each part's spelling is added to `flaws`.
    """
    if value is None or depth > _DEEPEST:
        return value
    if isinstance(value, dict):
        named = ((fold(str(name)), _parts(part, flaws, depth + 1)) for name, part in value.items())
        return sorted(([name, part] for name, part in named if part), key=as_json)
    if isinstance(value, list):
        return list(filter(None, [_parts(part, flaws, depth + 1) for part in value]))
    meaning = interpret(Kind(), value)
    flaws.append(min(meaning.quality, 0))
    return (
        None
        if meaning.is_placeholder
        else "\0".join((meaning.canonical, *meaning.details)).rstrip("\0")
    )


def _read_list(value: Value, kind: Kind) -> Meaning:
    """Parse a list as a set, in which neither order nor repeats count."""
    of_items = replace(kind, name="auto")
    meanings = [interpret(of_items, item) for item in items_of(value, is_delimited=True)]
    if isinstance(value, str) and (whole := interpret(of_items, value)).is_placeholder:
        return whole
    real = [meaning for meaning in meanings if not meaning.is_placeholder]
    items = sorted({"\0".join((item.canonical, *item.details)).rstrip("\0") for item in real})
    quality = sum(item.quality for item in real) / max(len(real), 1) - (len(items) < len(meanings))
    return Meaning(as_json(items), (), tuple(items), quality=quality, is_placeholder=not items)
