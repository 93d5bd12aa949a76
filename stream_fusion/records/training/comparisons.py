"""Compares one source's claims with others', and finds the regular ways in which they differ.

Each test asks for a difference that recurs in many clusters and that the source hardly ever
departs from. A mistake, even a habitual one, fails one of the two.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices
from stream_fusion.records.conventions import Decoration
from stream_fusion.records.settings import SETTINGS
from stream_fusion.values.lossy_copies import Loss

CLAIM = np.dtype(
    [
        ("cluster", np.intp),
        ("source", np.intp),
        ("row", np.intp),
        ("code", np.intp),  # Its place among the parsed values.
        ("text", np.intp),  # Its place among the values as they were given.
        ("candidate", np.intp),
        ("identity", "<i8"),
        ("magnitude", "<f8"),
    ]
)
Claims = NDArray[Any]  # Of CLAIM.

_MOST_TEXTS = 300  # Pairs of texts are compared one by one, so only this many are.
_LONGEST_AFFIX = 60
_SHORTEST_CODE = 8  # Among fewer characters, the place of a separator may be what differs.
_NARROWEST = 4
_LENGTHS = 3
# These only change the unit. Another factor, such as a rate of tax, changes the value.
_FACTORS = np.array([*10.0 ** np.arange(1, 10), 60, 3600, 2**10, 2**20, 2**30])
_SCALES = np.concatenate((_FACTORS, 1 / _FACTORS))
_SCALE_TOLERANCE = 0.005  # A source that counts in thousands rounds, too.
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")
_ALPHANUMERIC = re.compile(r"[^\W_]")


@dataclass(frozen=True)
class Pairs:
    """Pairs claims of one source with other sources' claims in the same cells."""

    own: Claims
    other: Claims
    values: list[Any]
    least: int  # A difference must recur in this many clusters.

    def only(self, kept: Flags | Indices) -> "Pairs":
        return Pairs(self.own[kept], self.other[kept], self.values, self.least)

    @cached_property
    def differs(self) -> Flags:
        """Flag the pairs that are not pooled already."""
        return np.asarray(self.own["candidate"] != self.other["candidate"])

    @cached_property
    def texts(self) -> list[tuple[str, str]]:
        """Return the first pairs as text."""
        own, other = (
            [str(self.values[place]) for place in side["text"][:_MOST_TEXTS].tolist()]
            for side in (self.own, self.other)
        )
        return list(zip(own, other, strict=True))

    def shows(self, is_explained: Flags | list[bool]) -> bool:
        """Return whether most of the first pairs are flagged, and many distinct values too."""
        explained = self.own["identity"][: len(is_explained)][np.array(is_explained, bool)]
        return 2 * len(explained) > len(is_explained) and len(np.unique(explained)) >= self.least


def find_decoration(pairs: Pairs) -> Decoration | None:
    """Find the text that the source adds to every value of one other source, if there is any."""
    if 2 * pairs.differs.sum() <= len(pairs.differs):
        return None
    found = _commonest_affixes(pairs) or _separators(pairs)
    if not found:
        return None
    own, other = (
        np.mean([found.removed_from(text) is not text for text in side])
        for side in zip(*pairs.texts, strict=True)
    )
    # Text that only some values have, such as `Jr.`, says something about them.
    is_regular = own >= SETTINGS.convention_share
    return (
        found if is_regular and (found.separators or other <= SETTINGS.convention_slips) else None
    )


def _commonest_affixes(pairs: Pairs) -> Decoration | None:
    """Return the prefix and suffix that surround the other value in most pairs."""
    around = [_affixes(own.lower(), other.lower()) for own, other in pairs.texts]
    counts = Counter(filter(None, around))
    commonest = min(counts, key=lambda affixes: (-counts[affixes], affixes), default=None)
    if not commonest or not pairs.shows([affixes == commonest for affixes in around]):
        return None
    # Beside a number, a sign or further digits make another number.
    is_numeric = np.isfinite(pairs.own["magnitude"] + pairs.other["magnitude"]).mean() > 0.5
    has_letter = any(map(str.isalpha, "".join(commonest)))
    return Decoration(*commonest) if has_letter or not is_numeric else None


def _affixes(text: str, stem: str) -> tuple[str, str] | None:
    """Return what the text has before and after the stem, unless that splits a word or number."""
    prefix, found, suffix = text.partition(stem)
    if not found or not 0 < len(text) - len(stem) <= _LONGEST_AFFIX:
        return None
    joints = prefix[-1:] + stem[0], stem[-1] + suffix[:1]
    is_split = any(len(joint) == 2 and (joint.isalpha() or joint.isdigit()) for joint in joints)
    return None if is_split else (prefix, suffix)


def _separators(pairs: Pairs) -> Decoration | None:
    """Return the separators, if they alone differ and each source has them in fixed places."""
    if np.isfinite(pairs.own["magnitude"] + pairs.other["magnitude"]).mean() > 0.5:
        return None
    bare = [[_NOT_ALPHANUMERIC.sub("", text).lower() for text in pair] for pair in pairs.texts]
    if not pairs.shows([own == other for own, other in bare]):
        return None
    layouts = Counter(tuple(_ALPHANUMERIC.sub("0", text) for text in pair) for pair in pairs.texts)
    [((own, other), count)] = layouts.most_common(1)
    if count < SETTINGS.convention_share * layouts.total() or own.count("0") < _SHORTEST_CODE:
        return None
    separators = "".join(sorted(set(own + other) - {"0"}))
    return Decoration(separators=separators, length=own.count("0")) if separators else None


def find_scale(pairs: Pairs) -> tuple[float, Flags]:
    """Return the factor that turns the source's numbers into the others', and where it does."""
    with np.errstate(all="ignore"):
        ratios = pairs.other["magnitude"] / pairs.own["magnitude"]
    is_compared = np.isfinite(ratios) & (ratios > 0)
    if is_compared.sum() >= pairs.least:
        scale = _SCALES[np.abs(np.log(_SCALES / np.median(ratios[is_compared]))).argmin()]
        fits = fits_scale(pairs.own["magnitude"], pairs.other["magnitude"], scale)
        is_regular = (ratios == 1).sum() <= SETTINGS.convention_slips * fits.sum()
        if is_regular and pairs.only(is_compared).shows(fits[is_compared]):
            return float(scale), fits
    return 1.0, np.zeros(len(ratios), bool)


def fits_scale(own: Floats, other: Floats, scale: float) -> Flags:
    """Flag the numbers that the factor turns into the others, but for rounding."""
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(other / own / scale - 1) <= _SCALE_TOLERANCE)


def find_synonyms(pairs: Pairs) -> list[Flags]:
    """Find the values that stand one to one for other values, and flag the pairs of each.

    Two numbers or times are never synonyms, since a list of net prices would match the gross ones.
    """
    own, other = GroupIndex.by(pairs.own["identity"]), GroupIndex.by(pairs.other["identity"])
    if own.count().max(initial=0) < pairs.least:
        return []
    both = own.split(other.of)
    weights = GroupIndex.by(pairs.own["cluster"]).share(np.ones(len(own.of)))
    together, x, y = both.sum(weights), both.common(own.of), both.common(other.of)
    of_own, of_other, total = own.sum(weights)[x], other.sum(weights)[y], weights.sum()
    is_pair = (2 * together > np.maximum(of_own, of_other)) & (together.round(6) >= pairs.least)
    # A value that is the usual partner of two others is broader than each, as `Other` is.
    is_seen = together > 2
    is_pair &= np.bincount(x, is_seen & (2 * together > of_other))[x] <= 1
    is_pair &= np.bincount(y, is_seen & (2 * together > of_own))[y] <= 1
    usual = GroupIndex(x, own.size).max(together).sum() / total
    is_pair &= together / of_own >= usual - SETTINGS.synonym_shortfall
    # Two sources that each always say the same thing show nothing.
    elsewhere = (of_other - together) / np.maximum(total - of_own, 1)
    is_pair &= (total - of_own >= pairs.least) & (2 * elsewhere < together / of_own)
    is_new = pairs.differs & (pairs.own["identity"] != pairs.other["identity"])
    is_new &= np.isnan(pairs.own["magnitude"] + pairs.other["magnitude"])
    is_pair &= both.sum(is_new) > 0
    # A few frequent values may pair up by chance where the source differs in some wider way, as
    # by giving quarters for days. A code list accounts for most of what only this source says.
    is_foreign = pairs.differs & ~np.isin(pairs.own["identity"], pairs.other["identity"])
    if 2 * of_own[is_pair].sum() <= weights[is_foreign].sum():
        return []
    return [both.of == pair for pair in np.flatnonzero(is_pair)]


def find_rounding(pairs: Pairs) -> Loss | None:
    """Find the place at which the source rounds numbers that others give more exactly."""
    amounts = pairs.own["magnitude"][:_MOST_TEXTS].tolist()
    places = [_places(amount) for amount in amounts if amount and math.isfinite(amount)]
    if not places:
        return None
    other = pairs.other["magnitude"]
    with np.errstate(all="ignore"):
        is_fuller = np.abs(other.round(max(places)) - other) > 1e-12 * np.abs(other)
    return _if_shown(Loss(places=max(places)), pairs.only(is_fuller & pairs.differs))


def find_width(pairs: Pairs) -> Loss | None:
    """Find the width to which the source cuts text, in all its records or in those of one form."""
    pairs = pairs.only(pairs.differs)
    cut = [
        (len(own), len(other))
        for own, other in pairs.texts
        if _NARROWEST <= len(own) < len(other) and other.lower().startswith(own.lower())
    ]
    if len(cut) < pairs.least:
        return None
    [(width, count)] = Counter(own for own, _ in cut).most_common(1)
    # Values that lack a last word end anywhere. If the full ones have one length, they may as well
    # have gained something.
    if 2 * count <= len(cut) or len({other for own, other in cut if own == width}) < _LENGTHS:
        return None
    is_at_limit = [len(own) == width < len(other) for own, other in pairs.texts]
    return _if_shown(Loss(width=width), pairs.only(np.flatnonzero(is_at_limit)))


def _if_shown(loss: Loss, pairs: Pairs) -> Loss | None:
    """Return the loss if it explains most of the pairs."""
    amounts = zip(pairs.own["magnitude"].tolist(), pairs.other["magnitude"].tolist(), strict=True)
    fits = [loss.explains(*texts, *two) for texts, two in zip(pairs.texts, amounts, strict=False)]
    return loss if pairs.shows(fits) else None


def _places(amount: float) -> int:
    """Return the number of decimals, or minus the number of zeros that end a whole number."""
    return -int(Decimal(repr(amount)).normalize().as_tuple().exponent)
