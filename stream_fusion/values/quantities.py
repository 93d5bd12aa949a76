"""Parses quantities such as `2.5 kg`, and converts their units with Pint.

Pint takes half a second to load, so that is done only when two units meet.
"""

import math
import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace

from stream_fusion.values.meaning import Kind, Meaning
from stream_fusion.values.numbers import read_number

# Pint evaluates any expression, so it is only given a unit's name, or one divided by another.
_NAME = r"°?[A-Za-z\xb5\u03bc\u03a9\xc5]{1,16}[23²³]?"
_UNIT = re.compile(rf"{_NAME}(?:/{_NAME})?")
_QUANTITY = re.compile(rf"([-+]?[0-9][0-9.,' ]*?) ?({_UNIT.pattern})\.?")
_POWER = re.compile("[23]")


def split_quantity(text: str) -> tuple[str, str] | None:
    """Return the number and what may be its unit, or None if the text has another form."""
    found = _QUANTITY.fullmatch(text)
    return (found[1], found[2]) if found else None


def read_amount(text: str, kind: Kind) -> Meaning | None:
    """Parse a number, or a quantity as a number of the kind's `measure`, or return None.

    >>> read_amount("2,500 g", Kind("number", measure="kg")).canonical
    '2.5'
    """
    if not (kind.measure and (parts := split_quantity(text))):
        return read_number(text, kind)
    if not (number := read_number(parts[0], kind)):
        return None
    if parts[1] == kind.measure:
        return replace(number, quality=number.quality + 1)
    (slope, offset, base), (to_slope, to_offset, to_base) = map(_in_base, (parts[1], kind.measure))
    if not base or base != to_base:
        return None
    # Rounding hides the error of floats, so that equal quantities get equal digits.
    amount = round(number.magnitude * slope + offset - to_offset, 9 if offset or to_offset else 300)
    meaning = read_number(f"{Decimal(f'{amount / to_slope:.11g}'):f}", Kind("number"))
    return meaning and replace(meaning, quality=number.quality + 0.5)


def base_quantity(text: str) -> tuple[float, str]:
    """Return a quantity's size in base units, and those units. Other text has the size NaN."""
    if not ((parts := split_quantity(text)) and (number := read_number(parts[0], Kind("number")))):
        return math.nan, ""
    slope, offset, base = _in_base(parts[1])
    return number.magnitude * slope + offset, base


def dimension_of(unit: str) -> str:
    """Return the base units of a unit, such as `gram` for `lb`, or nothing if it is no unit."""
    return _in_base(unit)[2]


@lru_cache(4096)
def _in_base(unit: str) -> tuple[float, float, str]:
    """Return the slope and the offset that turn a unit into base units, and those units."""
    if _UNIT.fullmatch(unit):
        # Case tells `mW` from `MW`, but `KG` and `Ghz` have only one reading.
        for name in unit, unit.lower(), unit[0].upper() + unit[1:].capitalize():
            try:
                parsed = _registry().Unit(_POWER.sub(r"**\g<0>", name))
                zero, one, two = (_registry().Quantity(n, parsed).to_root_units() for n in range(3))
            except Exception:  # Pint's parser raises many kinds for a word that is no unit.
                continue
            is_linear = math.isclose(two.magnitude + zero.magnitude, 2 * one.magnitude)  # Not dBm.
            if is_linear and (base := str(one.units)) != "dimensionless":
                return one.magnitude - zero.magnitude, zero.magnitude, base
    return math.nan, math.nan, ""


@cache
def _registry() -> Any:
    from pint import UnitRegistry

    registry: Any = UnitRegistry()
    registry.define("KB = kilobyte")  # This is how most people write `kB`.
    return registry
