"""Parses phone numbers. `phonenumbers` is loaded only for one that needs a country's rules."""

import re
from collections.abc import Callable
from functools import cache

from stream_fusion.values.codes import hyphenated_numbers
from stream_fusion.values.meaning import Kind, Meaning
from stream_fusion.values.numbers import ascii_digits

_LABEL = r"(?:t[eé]l(?:[eé](?:ph|f)on[eo]?)?|phone|mob(?:ile?)?|cell|home|work|office)"
_PHONE = re.compile(
    rf"(?:{_LABEL}[.:]* ?)?(?P<number>\(?\+?[0-9(]"
    # The first way is only a shortcut, for a number that has no dot and nothing after it.
    r"(?:[-0-9 ()]++(?<=[0-9])\Z|[-0-9 ()./]*?[0-9]))(?P<float>\.0)?"
    r"(?:[,; ]*(?:x|ext\.?|extension|ext=|#|poste|dw\.?|int\.?|ramal) ?(?P<extension>[0-9]{1,6}))?"
    rf"(?: \(?{_LABEL}\)?)?"
)
_NORTH_AMERICAN = re.compile(r"(?:\+?1[-. ]?)?(?:\(\d{3}\) ?|\d{3}([-. ]))\d{3}[-. ]\d{4}")
# Other dotted digits may be an address or a version, and few or single digits a code.
_GROUPED = re.compile(r"\(?\d{2,5}\)?(?:(?:[-/ ]| [-/] |(?<=\)))\d{2,8})+|0\d(?:\.\d\d){4}")
_ABROAD = re.compile(r"00[1-9]\d{0,2}[- ]")
# This matches a date or an amount.
_OTHER = re.compile(
    r"(19|20)\d\d-[01]\d-[0-3]\d|\d\d?[./]\d\d?[./](19|20)\d\d|[1-9][\d ]*+\.(\d\d|[1-9])"
)
_NON_DIGIT = re.compile("[^0-9]")
_DIGITS, _DIGITS_IF_UNSURE = range(6, 18), range(9, 14)
_PLACEHOLDER = re.compile(
    r"(\d)\1*|\d{1,3}0{7,}|0?1234567(89?0?)?|9876543210?|1231231234|\d12345678|0?102030405"
)


def read_phone(text: str, kind: Kind) -> Meaning | None:
    """Parse a phone number, or return None. Its country code and extension are details.

    Unless the kind is `phone`, the text must be laid out as a phone number.

    >>> meaning = read_phone("+44 (0)20 7946 0958 x12", Kind())
    >>> meaning.canonical, meaning.details, meaning.partial
    ('2079460958', ('44', '12'), ('442079460958', '02079460958'))
    """
    if not (found := _PHONE.fullmatch(ascii_digits(text).lower())) or _OTHER.fullmatch(text):
        return None
    number, is_sure = found["number"], kind.name == "phone"
    digits = number.encode().translate(None, b"+- ()./").decode()
    if len(digits) not in _DIGITS or not (is_sure or has_phone_layout(number)):
        return None
    country, national, partial = _split(number, digits, kind)
    if "+" in number and not (country or is_sure) and (len(digits) < 8 or number[1:] == digits):
        return None  # A signed number.
    extension = found["extension"] or ""
    has_lost_zero = is_sure and digits == national == number
    has_label = text[0].isalpha() or not text[-1].isdigit()
    flaws = bool(found["float"]) + has_lost_zero / 2 + has_label
    details: tuple[str, ...] = (country, extension)
    if not (is_sure or country or number[0] in "(0" or _NORTH_AMERICAN.fullmatch(number)):
        details += (hyphenated_numbers(number),)  # It may as well be a code.
    return Meaning(
        national,
        details,
        (national,),
        quality=("+" in number) + bool(extension) - flaws,
        partial=partial,
        is_placeholder=bool(_PLACEHOLDER.fullmatch(national)),
    )


def has_phone_layout(text: str) -> bool:
    """Return whether the text has an international prefix, or is grouped as a phone number is."""
    if text.startswith(("+", "(+")):
        return text.count(".") != 1  # One point makes a signed number.
    is_grouped = _GROUPED.fullmatch(text) and len(_NON_DIGIT.sub("", text)) in _DIGITS_IF_UNSURE
    return bool(is_grouped or _ABROAD.match(text) or _NORTH_AMERICAN.fullmatch(text))


def proven_region(text: str) -> str | None:
    """Return the main region of the country code that a number states or its layout implies."""
    if _NORTH_AMERICAN.fullmatch(text) and text.lstrip("(")[0] != "0":
        return "US"
    if text.startswith("+") and (meaning := read_phone(text, Kind())) and meaning.details[0]:
        from phonenumbers import region_code_for_country_code

        return region_code_for_country_code(int(meaning.details[0]))
    return None


def _split(number: str, digits: str, kind: Kind) -> tuple[str, str, tuple[str, ...]]:
    """Return the country code if it is known, the national number, and other ways to dial it."""
    is_sure, is_international = kind.name == "phone", "+" in number
    if (
        len(digits) == 11
        and digits[0] == "1"
        and (is_international or _NORTH_AMERICAN.match(number))
    ):
        return "1", digits[1:], (digits,)
    if digits.startswith("00") and (is_sure or _ABROAD.match(number)) and not is_international:
        number, is_international = f"+{number.replace('00', '', 1)}", True
    if is_international or (is_sure and kind.region):
        dialled = _NON_DIGIT.sub("", number) if digits.startswith("00") else digits
        if parts := _splitter()(number, dialled, kind.region):
            return parts[0], parts[1], parts[2:]
    # The zero that is dialled within a country is the first thing that a spreadsheet drops.
    return "", (digits.lstrip("0") or "0") if is_sure else digits, ()


@cache
def _splitter() -> Callable[[str, str, str | None], tuple[str, ...] | None]:
    """Import the numbering plans. An import statement in a function is slow even if repeated."""
    from stream_fusion.values.numbering_plans import split_number

    return split_number
