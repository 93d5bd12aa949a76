"""What `train` reports of the values: their kinds and locales, dummies and misfits."""

from typing import NamedTuple

import numpy as np

from stream_fusion.config import Config
from stream_fusion.group_index import GroupIndex
from stream_fusion.records.batch import Batch, Value
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.training.sampling import shuffled, take, within

_MAX_CELLS = 1_000_000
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


def find_in_values(batch: Batch, domains: dict[str, Domain], config: Config) -> dict[str, Findings]:
    batch = without_ignored(batch, config)
    batch = take(batch, within(batch, shuffled(batch, b"training"), _MAX_CELLS // len(domains)))
    reader = ClaimReader(domains, config)
    return {name: _findings(batch, name, reader) for name in domains}


def _findings(batch: Batch, name: str, reader: ClaimReader) -> Findings:
    cells, domain = reader.cells(batch, name), reader.domain(name)
    codes = cells.codes[cells.spellings.of]

    def commonest(flag: str) -> list[tuple[int, Value, int]]:
        flagged = np.sort(codes[cells.parsed[flag][codes]])
        values = GroupIndex.by(cells.parsed["identity"][flagged])
        counts, spellings = values.count(), flagged[values.best(np.bincount(codes)[flagged])]
        return [
            (
                int(cells.parsed["identity"][spellings[place]]),
                batch.columns[name].values[cells.origins[spellings[place]]],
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
