"""Parses countries, their subdivisions and currencies into their ISO codes.

The codes and official names come from pycountry, and the everyday names from Babel. Each list is
loaded only for a column that needs it.
"""

import re
from collections import Counter, defaultdict
from functools import cache

from msgspec.structs import replace

from stream_fusion.values.folding import case_quality, fold, unaccented, undotted
from stream_fusion.values.locales import currency_codes
from stream_fusion.values.meaning import Kind, Meaning
from stream_fusion.values.numbers import CURRENCY_SYMBOLS
from stream_fusion.values.placeholders import is_placeholder

_LANGUAGES = "en", "de", "es", "fr", "it", "nl", "pt"
_LONGEST_CODE = 3
_GAPS = re.compile(r"[\s,.()'-]+")


def read_country(text: str, kind: Kind) -> Meaning | None:
    """Parse a country's code or name, or return None.

    >>> {read_country(text, Kind()).canonical for text in ("U.S.", "USA", "United States")}
    {'US'}
    """
    meaning = _meaning(text, _countries().get(key := _key(text)))
    is_everyday = key in _country_names("en")  # People know that name better than the official one.
    return meaning and replace(meaning, quality=meaning.quality + is_everyday)


def read_currency(text: str, kind: Kind) -> Meaning | None:
    """Parse a currency's code, name or symbol, or return None."""
    return _meaning(text, _currencies().get(_key(text)))


def read_subdivision(text: str, kind: Kind) -> Meaning | None:
    """Parse a state or province, or return None if it could lie in several countries.

    Of those, the kind's region is chosen. A bare code leaves its country open.
    """
    places = _subdivisions().get(_key(text), {})
    codes = set(places.values())
    if kind.region in places:
        return _meaning(text, places[kind.region or ""], kind.region or "")
    country = next(iter(places)) if len(places) == 1 and len(text) > _LONGEST_CODE else ""
    return _meaning(text, codes.pop(), country) if len(codes) == 1 else None


def iso_code(text: str, kind: Kind) -> str | None:
    """Return the value's whole code, such as `US-CA`, or None if the kind or the value has none."""
    parse = PARSERS.get(kind.name)
    meaning = parse(text, kind) if parse else None
    return "-".join(filter(None, (*meaning.details, meaning.canonical))) if meaning else None


PARSERS = {"country": read_country, "subdivision": read_subdivision, "currency": read_currency}


def likely_kinds(texts: list[str]) -> list[Kind]:
    """Return the kinds that these values hint at, without loading a list that they do not need."""
    keys, least = list(map(_key, texts)), len(texts) / 20
    codes = [text for text in texts if re.fullmatch(r"[A-Z]{2,3}|[A-Z]{2}-[A-Z0-9]{1,3}", text)]
    kinds = []
    if sum(key in currency_codes() for key in keys) > least:
        kinds.append(Kind("currency"))
    if len(codes) > least or sum(key in _country_names("en") for key in keys) > least:
        kinds.append(Kind("country"))
    if len(codes) > least:
        regions = Counter(region for key in keys for region in _subdivisions().get(key, ()))
        kinds += [Kind("subdivision", region=region) for region, _ in regions.most_common(1)]
    return kinds


def _meaning(text: str, code: str | None, *details: str) -> Meaning | None:
    """Return the meaning of a listed value. A name is a better spelling than a code."""
    if code is None or is_placeholder(text, fold(text)):
        return None
    quality = case_quality(text) - (len(text) <= _LONGEST_CODE) / 2
    return Meaning(code, details, ("-".join((*details, code)),), quality=quality)


def _key(text: str) -> str:
    """Return the form in which a name is looked up."""
    plain = unaccented(undotted(fold(text))).replace("&", " and ")
    return " ".join(
        "saint" if word == "st" else word for word in _GAPS.split(plain) if word not in ("", "the")
    )


@cache
def _country_names(language: str) -> dict[str, str]:
    from babel import Locale

    return {_key(name): code for code, name in Locale(language).territories.items()}


@cache
def _countries() -> dict[str, str]:
    import pycountry

    fields = "name", "official_name", "common_name", "numeric", "alpha_3", "alpha_2"
    listed = {
        _key(getattr(country, field)): country.alpha_2
        for country in pycountry.countries
        for field in fields
        if hasattr(country, field)
    }
    codes = set(listed.values())
    everyday = (
        pair for language in reversed(_LANGUAGES) for pair in _country_names(language).items()
    )
    # ISO 3166 reserves `UK` for the country whose code is `GB`.
    return {name: code for name, code in everyday if code in codes} | listed | {"uk": "GB"}


@cache
def _currencies() -> dict[str, str]:
    import pycountry
    from babel import Locale

    names = Locale("en").currencies
    listed = {
        _key(name): currency.alpha_3
        for currency in pycountry.currencies
        for name in (names.get(currency.alpha_3, currency.name), currency.name, currency.alpha_3)
    }
    symbols = {
        _key(mark): listed[code] for mark, code in CURRENCY_SYMBOLS.items() if code in listed
    }
    return symbols | listed


@cache
def _subdivisions() -> dict[str, dict[str, str]]:
    """Return for each name or code, by country, the code's part after the hyphen."""
    import pycountry

    places: dict[str, dict[str, str]] = defaultdict(dict)
    # A province may have the name of its region. The one that is nearer the top keeps the name.
    for each in sorted(
        pycountry.subdivisions, key=lambda each: (bool(each.parent_code), each.code)
    ):
        country, _, code = each.code.partition("-")
        for name in each.code, code, each.name:
            places[_key(name)].setdefault(country, code)
    return dict(places)
