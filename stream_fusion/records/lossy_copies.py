"""Reads a lossy copy as the full value in its cell, so that it supports that value."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from stream_fusion.core.group_index import Flags, GroupIndex, Indices
from stream_fusion.records.batch import Batch
from stream_fusion.records.cells import ParsedClaims, cluster_of_rows
from stream_fusion.values.kinds import plain_text
from stream_fusion.values.lossy_copies import Loss, is_visible_copy
from stream_fusion.values.parsed import is_real

_LOST_QUALITY = 10  # No number of votes makes up for this.
_MOST_SPELLINGS = 100  # A larger cell is left as it is, since all its pairs would be compared.
_NO_FULL_VALUE = -1

Losses = Mapping[tuple[int, int], Loss]  # By the attribute's place and the source's code.
_Claim = tuple[int, Loss | None]  # Its place among the parsed values, and its source's loss.


def with_full_values(batch: Batch, claims: ParsedClaims, losses: Losses) -> ParsedClaims:
    """Give each lossy copy the meaning of the one full value in its cell that it fits.

    A copy that fits several values is marked as invalid, so that it loses to all of them.
    """
    parsed = claims.parsed
    if not losses and not parsed["may_be_copy"].any():
        return claims
    sources, is_suspect = batch.sources.codes[claims.rows], parsed["may_be_copy"][claims.codes]
    for attribute, source in losses:
        is_suspect |= (claims.attribute == attribute) & (sources == source)
    cells = GroupIndex.runs(claims.attribute, cluster_of_rows(batch)[claims.rows])
    starts = np.append(0, cells.count().cumsum())
    codes, readings = claims.codes.copy(), dict[tuple[int, int], int]()
    for cell in np.flatnonzero(_is_worth_searching(claims, cells, is_suspect)).tolist():
        span = slice(starts[cell], starts[cell + 1])
        own_losses = map(losses.get, product([claims.attribute[span.start]], sources[span]))
        said = list(zip(claims.codes[span].tolist(), own_losses, strict=True))
        full_of = _full_values(claims, set(said))
        for place, claim in enumerate(said, span.start):
            if claim in full_of:
                new = readings.setdefault((claim[0], full_of[claim]), len(readings))
                codes[place] = len(parsed) + new
    if not readings:
        return claims
    copies, fulls = np.array(list(readings)).T
    is_open = fulls == _NO_FULL_VALUE
    read = parsed[np.where(is_open, copies, fulls)]
    read["spelling"], read["is_copy"] = parsed["spelling"][copies], True
    read["is_invalid"] |= is_open
    read["quality"] -= _LOST_QUALITY
    return claims._replace(
        codes=codes,
        parsed=np.concatenate((parsed, read)),
        origins=np.append(claims.origins, claims.origins[copies]),
    )


def _is_worth_searching(claims: ParsedClaims, cells: GroupIndex, is_suspect: Flags) -> Flags:
    """Flag the cells that have a possible copy, and more than one value."""
    values: Indices = claims.parsed["identity"][claims.codes]
    is_disputed = cells.sum(values != cells.common(values)[cells.of]) > 0
    return is_disputed & (cells.sum(is_suspect) > 0)


def _full_values(claims: ParsedClaims, said: set[_Claim]) -> dict[_Claim, int]:
    """Return for each copy in one cell the code of its full value, or `_NO_FULL_VALUE`."""
    codes = sorted({code for code, _ in said})
    if len(codes) > _MOST_SPELLINGS:
        return {}
    parsed = claims.parsed[codes]
    texts = {code: plain_text(claims.values[claims.origins[code]]) for code in codes}
    amount, form, quality, spelling, may_be_copy, is_placeholder = (
        dict(zip(codes, parsed[field].tolist(), strict=True))
        for field in (
            "magnitude",
            "canonical",
            "quality",
            "spelling",
            "may_be_copy",
            "is_placeholder",
        )
    )
    real = [code for code, flag in zip(codes, is_real(parsed), strict=True) if flag]
    # A value that a source without a loss gives too is whole, however short or round it is.
    whole = {form[code] for code, loss in said if not loss}
    fits = {
        (code, loss): [
            full
            for full in real
            if form[full] != form[code]
            and (
                (may_be_copy[code] and is_visible_copy(texts[code], texts[full]))
                or (
                    loss
                    and form[code] not in whole
                    and loss.explains(texts[code], texts[full], amount[code], amount[full])
                )
            )
        ]
        for code, loss in said
        if (loss or may_be_copy[code]) and not is_placeholder[code]
    }
    copies, found = {code for (code, _), fulls in fits.items() if fulls}, {}
    for claim, fulls in fits.items():
        if fullest := [full for full in fulls if full not in copies]:
            best = max(fullest, key=lambda full: (quality[full], spelling[full]))
            found[claim] = best if len({form[full] for full in fullest}) == 1 else _NO_FULL_VALUE
    return found
