"""Looks up locale data in Unicode's CLDR. Babel is loaded only for a value that needs it."""

from collections import defaultdict
from functools import cache

from msgspec.structs import replace

from stream_fusion.values.folding import unaccented
from stream_fusion.values.meaning import Kind

# Each takes some milliseconds to load, so these are the languages most used in business.
_LANGUAGES = (
    "bg ca cs da de de_AT el es et fi fr hr hu id is it lt lv ms nb nl pl pt ro ru sk sl sr_Latn "
    "sv tr uk"
)


@cache
def localized(kind: Kind, name: str) -> Kind:
    """Return the kind with the settings of a locale such as `de_DE`. Raise ValueError if unknown.

    >>> kind = localized(Kind("number"), "de-CH")
    >>> kind.date_order, kind.decimal_mark, kind.region
    ('day_first', '.', 'CH')
    """
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        locale = Locale.parse(name.replace("-", "_"))
    except UnknownLocaleError:
        raise ValueError(name) from None
    pattern = locale.date_formats["short"].pattern
    return replace(
        kind,
        date_order="day_first" if pattern.find("d") < pattern.find("M") else "month_first",
        decimal_mark="," if get_decimal_symbol(locale) == "," else ".",
        region=locale.territory,
        language=locale.language,
    )


@cache
def currency_codes() -> frozenset[str]:
    """Return all currency codes in lower case."""
    from babel.core import get_global

    return frozenset(map(str.lower, get_global("all_currencies")))


def months_named(word: str) -> dict[str, int]:
    """Return, by language, the month that has this name. The word must be folded and unaccented."""
    return _calendar()[0].get(word, {})


def is_weekday(word: str) -> bool:
    """Return whether a folded, unaccented word names a weekday in a supported foreign language."""
    return word in _calendar()[1]


@cache
def _calendar() -> tuple[dict[str, dict[str, int]], set[str]]:
    """Load the month numbers by name and language, and the set of weekday names."""
    from babel import Locale

    def plain(name: str) -> str:
        return unaccented(name.casefold()).rstrip(".")

    months: dict[str, dict[str, int]] = defaultdict(dict)
    weekdays: set[str] = set()
    for locale in map(Locale.parse, _LANGUAGES.split()):
        for context in "format", "stand-alone":
            for width in "wide", "abbreviated":
                for number, name in locale.months[context][width].items():
                    # Catalan puts a preposition before the name.
                    word = plain(name).replace("\u2019", " ").split()[-1]
                    months[word][locale.language] = number
                for name in locale.days[context][width].values():
                    weekdays.update(plain(name).replace("-", " ").split())
    months["maerz"] = months["mrz"] = months["marz"]  # German keeps older spellings.
    return dict(months), weekdays
