"""What `train` reports of the values: their kinds and locales, dummies and misfits."""

from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import GroupIndex
from stream_fusion.records.batch import Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import Domain
from stream_fusion.values.meaning import Value

_MAX_LISTED = 5


class Dummy(NamedTuple):
    value: Value
    claims: int
    sources: list[str]  # Empty if it is a dummy for all.
    is_learned: bool


class Findings(NamedTuple):
    domain: Domain
    dummies: list[Dummy]  # All the learned ones, and the commonest others.
    misfits: int
    commonest_misfit: Value | None


def find_in_values(column: Column, cells: Cells, domain: Domain) -> Findings:
    codes = cells.codes[cells.spellings.of]

    def commonest(flag: str) -> list[tuple[int, Value, int]]:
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

    dummies = []
    for place, (identity, value, claims) in enumerate(commonest("is_placeholder")):
        sources = [source for source, own in domain.source_dummies.items() if identity in own]
        is_learned = bool(sources) or identity in domain.dummies
        if is_learned or place < _MAX_LISTED:
            dummies.append(Dummy(value, claims, sorted(sources), is_learned))
    misfits = commonest("is_misfit")
    return Findings(
        domain, dummies, sum(claims for *_, claims in misfits), misfits[0][1] if misfits else None
    )
