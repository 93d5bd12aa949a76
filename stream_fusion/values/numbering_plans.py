"""Splits a phone number by its country's numbering plan, which `phonenumbers` knows.

That library takes longer over one number than all the rest of fusing a record. Most numbers are
only a country code or a trunk prefix before the national number, so those are split here by the
library's own tables. The library itself reads every other number.
"""

import re
from functools import cache

import phonenumbers
from phonenumbers import NumberFormat, PhoneMetadata

_NON_DIGIT = re.compile("[^0-9]")
_NO_MATCH = "(?!)"


# The country code, the national number, and the digits as dialled from abroad and at home.
Dialled = tuple[str, str, str, str]


def split_number(number: str, digits: str, region: str | None) -> Dialled | None:
    """Split a number that has these digits, or return None if its country has no such number.

    The region applies unless the number has a `+`.

    >>> split_number("020 7946 0958", "02079460958", "GB")
    ('44', '2079460958', '442079460958', '02079460958')
    """
    return split_by_tables(number, digits, region) or split_by_library(number, region)


def split_by_tables(number: str, digits: str, region: str | None) -> Dialled | None:
    """Split an ordinary number, or return None if the library has to read it."""
    if "+" in number:
        plan = _of_opening(digits[:3])
        return plan.split(digits[len(plan.country) :]) if plan else None
    plan = _of_region(region)
    return plan.split(digits) if plan and not plan.leaves_country.match(digits) else None


def split_by_library(number: str, region: str | None) -> Dialled | None:
    """Split any number, or return None if its country has no such number."""
    try:
        parsed = phonenumbers.parse(number, region)
    except phonenumbers.NumberParseException:
        return None
    reason = phonenumbers.is_possible_number_with_reason(parsed)
    if reason != phonenumbers.ValidationResult.IS_POSSIBLE:
        return None
    # A zero that the region's rules leave in is another country's trunk prefix.
    if parsed.italian_leading_zero and not ("+" in number or phonenumbers.is_valid_number(parsed)):
        return None
    country = str(parsed.country_code)
    domestic = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
    from_abroad = country + phonenumbers.national_significant_number(parsed)
    return country, str(parsed.national_number), from_abroad, _NON_DIGIT.sub("", domestic)


class _Plan:
    """Holds one region's tables, compiled. Regions that share a country code share its formats."""

    def __init__(self, own: PhoneMetadata, main: PhoneMetadata) -> None:
        self.country = str(own.country_code)
        self.leaves_country = re.compile(f"{self.country}|{own.international_prefix or _NO_MATCH}")
        self._prefix = re.compile(own.national_prefix_for_parsing or _NO_MATCH)
        assert own.general_desc
        self._national = re.compile(own.general_desc.national_number_pattern or _NO_MATCH)
        self._lengths = _whole_lengths(own) & _whole_lengths(main)
        # The first format that fits applies. A named group at its end tells which one it was.
        formats = {f"format{place}": each for place, each in enumerate(main.number_format)}
        choices = [
            f"(?={(each.leading_digits_pattern or [''])[-1]})(?:{each.pattern})(?P<{name}>)"
            for name, each in formats.items()
        ]
        self._formats = re.compile("|".join(choices) or _NO_MATCH)
        self._trunk_prefixes: dict[str | None, str | None] = {
            name: _trunk_prefix(each) for name, each in formats.items()
        }

    def split(self, digits: str) -> Dialled | None:
        """Split the digits that follow any country code, or return None unless they are plain."""
        if prefix := self._prefix.match(digits):
            digits = digits[prefix.end() :]
            if prefix.lastindex or not self._national.fullmatch(digits):
                return None
        if len(digits) not in self._lengths or digits[0] == "0":
            return None
        chosen = self._formats.fullmatch(digits)
        if (trunk := self._trunk_prefixes[chosen.lastgroup] if chosen else "") is None:
            return None
        return self.country, digits, self.country + digits, trunk + digits


def _whole_lengths(metadata: PhoneMetadata) -> set[int]:
    """Return the lengths of the national numbers that include their area code."""
    numbers = metadata.general_desc
    assert numbers
    return set(numbers.possible_length) - set(numbers.possible_length_local_only)


def _trunk_prefix(layout: NumberFormat) -> str | None:
    """Return the digits that a format puts before the number, or None if it changes others."""
    groups = "".join(rf"\{group + 1}" for group in range(re.compile(layout.pattern or "").groups))
    rule, written = (
        re.sub(r"[^\\0-9]", "", text or r"\1")
        for text in (layout.national_prefix_formatting_rule, layout.format)
    )
    found = re.fullmatch(r"([0-9]*)\\1", rule)
    return found[1] if found and written == groups else None


@cache
def _of_opening(digits: str) -> _Plan | None:
    """Return the plan of the country code with which three digits start, or None."""
    codes = () if digits.startswith("0") else (int(digits[:length]) for length in (1, 2, 3))
    regions = map(phonenumbers.region_code_for_country_code, codes)
    return next(filter(None, map(_of_region, regions)), None)


@cache
def _of_region(region: str | None) -> _Plan | None:
    """Return a region's plan, or None if there is no such region."""
    if region not in phonenumbers.SUPPORTED_REGIONS:
        return None
    main = phonenumbers.region_code_for_country_code(phonenumbers.country_code_for_region(region))
    own, of_main = map(PhoneMetadata.metadata_for_region, (region, main))
    return _Plan(own, of_main) if own and of_main else None
