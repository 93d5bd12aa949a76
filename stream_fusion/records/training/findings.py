"""Collects what `train` reports of the values: kinds, locales, placeholders and invalid ones."""

from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.records.batch import Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import Domain
from stream_fusion.values.meaning import Value

_MAX_LISTED = 5


class FoundPlaceholder(NamedTuple):
    """Describes a placeholder that training found in an attribute."""

    value: Value
    claims: int
    sources: list[str]  # It is empty if the value is a placeholder for all sources.
    is_learned: bool


class Findings(NamedTuple):
    """Holds an attribute's domain, placeholders and invalid values."""

    domain: Domain
    placeholders: list[FoundPlaceholder]  # All the learned ones, and the commonest others.
    invalid_claims: int
    commonest_invalid: Value | None


def find_in_values(column: Column, cells: Cells, domain: Domain) -> Findings:
    """Count the placeholders and invalid values in an attribute's claims."""
    codes = cells.codes[cells.spellings.of]

    def commonest(flag: str) -> list[tuple[int, Value, int]]:
        """List the hash, spelling and claim count of each flagged value, commonest first."""
        flagged = np.sort(codes[cells.parsed[flag][codes]])
        values = GroupIndex.by(cells.parsed["identity"][flagged])
        counts, spellings = values.count(), flagged[values.best(np.bincount(codes)[flagged])]
        return [
            (
                int(cells.parsed["identity"][spellings[place]]),
                column.values[cells.origins[spellings[place]]],
                int(counts[place]),
            )
            for place in np.argsort(-counts, kind="stable")
        ]

    placeholders = []
    for place, (identity, value, claims) in enumerate(commonest("is_placeholder")):
        sources = [
            source for source, hashes in domain.source_placeholders.items() if identity in hashes
        ]
        is_learned = bool(sources) or identity in domain.placeholders
        if is_learned or place < _MAX_LISTED:
            placeholders.append(FoundPlaceholder(value, claims, sorted(sources), is_learned))
    invalid = commonest("is_invalid")
    return Findings(
        domain,
        placeholders,
        sum(claims for *_, claims in invalid),
        invalid[0][1] if invalid else None,
    )
