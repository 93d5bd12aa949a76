"""The form in which spellings are compared."""

import math
from typing import Any

from msgspec import Struct

Value = Any  # Any JSON value but null.

MAX_DETAILS = 6


class Meaning(Struct, frozen=True, gc=False):
    """Spellings are one value if they share a core and no detail that they state conflicts.

    So `Dec 14` joins `2011-12-14`, unless the same cell also holds `2012-12-14`.
    """

    canonical: str
    details: tuple[str, ...] = ()  # Empty text where the spelling leaves one out.
    pieces: tuple[str, ...] = ()  # What different values can have in common, such as words.
    magnitude: float = math.nan  # For values that have an order.
    is_placeholder: bool = False  # It only stands in for a missing value.
