"""Tells whether a value is a lossy copy of another, such as a masked, cut or rounded one."""

import re
from decimal import Decimal

from msgspec import Struct

_LONGEST = 2048
_LEAST_KEPT = 3  # Fewer characters would fit other values by chance.
# This is searched in every value, so each choice starts with a fixed character, which is quick.
_SIGN_OF_LOSS = re.compile(r"…$|\.\.\.$|\ufffd|\?\w|\*\*|••|XXX|xxx|###|E\+\d\d$|e\+\d\d$")
_SEPARATORS = re.compile(r"[ ()/-]")
_MASKED = re.compile(r"([^*•]*+)[*•]{2,}+([^*•]*)")
_MASKED_DIGITS = re.compile(r"([^x#]*+)[x#]{3,}+([^x#]*)")
_LOST_LETTERS = re.compile(r"[\ufffd?]+")
_FOREIGN_LETTERS = re.compile(r"[^\0-\x7f]+")
_SCIENTIFIC = re.compile(r"[1-9][.,][0-9]{2,20}e\+[0-9]{2}")


class Loss(Struct, frozen=True, omit_defaults=True):
    """Describes what a source drops from every value, which no single value shows."""

    width: int | None = None  # It keeps this many characters.
    places: int | None = None  # It rounds to this many decimals. For thousands, that is -3.

    def explains(self, copy: str, full: str, amount: float, full_amount: float) -> bool:
        """Return whether this loss turns the full value into the copy.

        >>> Loss(places=1).explains("", "", 2.3, 2.26), Loss(places=1).explains("", "", 2.3, 2.2)
        (True, False)
        """
        if self.places is not None:
            half = 0.5000001 * 10.0**-self.places  # Systems round a half in different ways.
            return 0 < abs(amount - full_amount) <= half and round(amount, self.places) == amount
        return len(full) > len(copy) and full[: self.width].rstrip().casefold() == copy.casefold()


def may_show_loss(text: str) -> bool:
    """Return whether the text has a mask, an ellipsis, a lost letter or a large exponent."""
    return bool(_SIGN_OF_LOSS.search(text))


def is_visible_copy(copy: str, full: str) -> bool:
    """Return whether the copy shows that it has lost something, and the full value supplies it.

    >>> [is_visible_copy(copy, "4006381333931") for copy in ("****3931", "4.00638E+12", "4006")]
    [True, True, False]
    """
    if max(len(copy), len(full)) > _LONGEST:
        return False
    copy, full = copy.lower(), full.lower()
    tests = _is_shortened, _is_masked, _has_lost_letters, _is_in_scientific_notation
    return copy != full and any(test(copy, full) for test in tests)


def _is_shortened(copy: str, full: str) -> bool:
    kept = copy.rstrip(".… ")
    return (
        copy.endswith(("…", "..."))
        and _LEAST_KEPT < len(kept) < len(full.rstrip(".… "))
        and full.startswith(kept)
    )


def _is_masked(copy: str, full: str) -> bool:
    """Masks hide parts of numbers and email addresses. Elsewhere, stars may be a rating."""
    copy, full = _SEPARATORS.sub("", copy), _SEPARATORS.sub("", full)
    if not (found := _MASKED.fullmatch(copy) or _MASKED_DIGITS.fullmatch(copy)):
        return False
    head, tail = found.groups()
    hidden = full[len(head) : max(len(full) - len(tail), 0)]
    return (
        (sum(map(str.isdigit, head + tail)) >= _LEAST_KEPT or "@" in tail)
        and full.startswith(head)
        and full.endswith(tail)
        and (hidden.isdigit() if found.re is _MASKED_DIGITS else any(map(str.isalnum, hidden)))
    )


def _has_lost_letters(copy: str, full: str) -> bool:
    """A decoder leaves a mark for each letter that it cannot read, or for each of its bytes."""
    kept = _LOST_LETTERS.sub("", copy)
    if not max(_LEAST_KEPT, len(copy) / 2) <= len(kept) < len(copy) or "\ufffd" in full:
        return False
    if len(copy) == len(full):
        pairs = zip(copy, full, strict=True)
        return all(a == b or (a in "\ufffd?" and not b.isascii()) for a, b in pairs)
    return _LOST_LETTERS.sub("\0", copy) == _FOREIGN_LETTERS.sub("\0", full)


def _is_in_scientific_notation(copy: str, full: str) -> bool:
    """A spreadsheet saves a long number as it shows it, with only the first digits."""
    if not (_SCIENTIFIC.fullmatch(copy) and full.isascii() and full.isdigit()):
        return False
    rounded = Decimal(copy.replace(",", "."))
    return abs(rounded - int(full)) <= Decimal("0.5").scaleb(int(rounded.as_tuple().exponent))
