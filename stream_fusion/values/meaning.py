"""Defines `Meaning`, the parsed form in which spellings are compared, and an attribute's `Kind`."""

import math
from typing import Any, Literal

from msgspec import Struct

Value = Any  # Any JSON value but null.
DateOrder = Literal["day_first", "month_first"]

MAX_DETAILS = 7
MAX_PARTIAL = 3
# In a record's values, this marks the claim that there is no value. It is never published.
CLEARED = "\0cleared"
NO_VALUE = "(none)"  # Files and people write that claim like this.


class Kind(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Describes an attribute's data type, with as much of its locale as is known."""

    name: str = "auto"
    date_order: DateOrder | None = None
    decimal_mark: Literal[".", ","] | None = None
    region: str | None = None  # This applies to phone numbers and subdivisions without a country.
    language: str | None = None  # This resolves a month name that languages disagree on.
    zero_padded: bool = False  # Codes have one width, so a short one has lost its zeros.
    unit: str | None = None  # This applies to a number that states no unit.
    measure: str | None = None  # Quantities are converted to this physical unit, such as `kg`.
    # Training sets neither of these two, but a model of release 0.2.0 may have them.
    pads_years: bool = False  # 1 January stands for its year.
    pads_months: bool = False  # The first day stands for its month.


class Meaning(Struct, frozen=True, gc=False):
    """Holds a parsed value: its canonical form, optional details and the quality of its spelling.

    Spellings are one value if they share a canonical form and no stated detail conflicts.

    So `Dec 14` joins `2011-12-14`, unless the same cell also holds `2012-12-14`. A spelling whose
    canonical form is among another's `partial` forms, as `2011` is, joins it on the same terms.
    """

    canonical: str
    details: tuple[str, ...] = ()  # A detail is empty if the spelling leaves it out.
    pieces: tuple[str, ...] = ()  # What different values can have in common, such as words.
    magnitude: float = math.nan  # For values that have an order.
    # This ranks one value's spellings. Each stated part adds a point, and each flaw costs one.
    quality: float = 0.0
    partial: tuple[str, ...] = ()
    # Seconds east of Greenwich, where a time names an instant. Equal instants are one value.
    utc_offset: float = math.nan
    is_placeholder: bool = False  # It only stands in for a missing value.
    is_dated: bool = False  # It is a time that has a year.
    is_invalid: bool = False  # It is invalid for its attribute's kind.
    may_be_copy: bool = False  # It looks masked or cut short, or has lost letters or digits.


def is_same_value(one: Meaning, other: Meaning) -> bool:
    """Return whether two meanings are one instant, or share a form and conflict in no detail."""
    if one.magnitude - one.utc_offset == other.magnitude - other.utc_offset:
        return True
    has_form = one.canonical in (other.canonical, *other.partial) or other.canonical in one.partial
    stated = zip(one.details, other.details, strict=False)
    return has_form and all(ours == theirs for ours, theirs in stated if ours and theirs)
