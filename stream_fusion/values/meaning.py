"""The form in which spellings are compared, and what it takes to read one."""

import math
from typing import Any, Literal

from msgspec import Struct

Value = Any  # Any JSON value but null.
DateOrder = Literal["day_first", "month_first"]

MAX_DETAILS = 7
MAX_PARTIAL = 3
# Stands in a record's values for the claim that it has no value. It is never published.
CLEARED = "\0cleared"
NO_VALUE = "(none)"  # How files and people write that.


class Kind(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """A kind of attribute, with as much of its locale as is known."""

    name: str = "auto"
    date_order: DateOrder | None = None
    decimal_mark: Literal[".", ","] | None = None
    region: str | None = None  # Of phone numbers without a country code.
    language: str | None = None  # Settles a month name that languages disagree on.
    zero_padded: bool = False  # Codes have one width, so a short one has lost its zeros.
    unit: str | None = None  # That of a number which states none.
    pads_years: bool = False  # 1 January stands for its year.
    pads_months: bool = False  # The first day stands for its month.


class Meaning(Struct, frozen=True, gc=False):
    """Spellings are one value if they share a canonical form and no stated detail conflicts.

    So `Dec 14` joins `2011-12-14`, unless the same cell also holds `2012-12-14`. A spelling whose
    canonical form is among another's `partial` forms, as `2011` is, joins it on the same terms.
    """

    canonical: str
    details: tuple[str, ...] = ()  # Empty text where the spelling leaves one out.
    pieces: tuple[str, ...] = ()  # What different values can have in common, such as words.
    magnitude: float = math.nan  # For values that have an order.
    # Among one value's spellings: a point more for each part stated, a point less for each flaw.
    quality: float = 0.0
    partial: tuple[str, ...] = ()
    # Seconds east of Greenwich, where a time names an instant. Equal instants are one value.
    utc_offset: float = math.nan
    is_placeholder: bool = False  # It only stands in for a missing value.
    is_dated: bool = False  # A time that has a year.
    is_misfit: bool = False  # It cannot be of its kind.


def is_same_value(one: Meaning, other: Meaning) -> bool:
    if one.magnitude - one.utc_offset == other.magnitude - other.utc_offset:
        return True
    has_form = one.canonical in (other.canonical, *other.partial) or other.canonical in one.partial
    stated = zip(one.details, other.details, strict=False)
    return has_form and all(ours == theirs for ours, theirs in stated if ours and theirs)
