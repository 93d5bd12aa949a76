"""Collects what `train` reports of the values: kinds, conventions, placeholders and the like."""

from typing import NamedTuple

import numpy as np

from stream_fusion.core.group_index import Flags, GroupIndex
from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.cells import Cells
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.values.meaning import Value
from stream_fusion.values.parsed import parse_uncached

_MAX_LISTED = 5
_MAX_EXAMPLES = 3


class FoundPlaceholder(NamedTuple):
    """Describes a placeholder that training found in an attribute."""

    value: Value
    claims: int
    sources: list[str]  # It is empty if the value is a placeholder for all sources.
    is_learned: bool


class FoundConvention(NamedTuple):
    """Describes one way in which some sources write an attribute."""

    sources: list[str]
    description: str
    examples: list[tuple[Value, Value]]  # A value of theirs, and one that it is pooled with.


class Findings(NamedTuple):
    """Holds an attribute's domain, placeholders and invalid values."""

    domain: Domain
    placeholders: list[FoundPlaceholder]  # All the learned ones, and the commonest others.
    invalid_claims: int
    commonest_invalid: Value | None
    conventions: tuple[FoundConvention, ...] = ()
    unused_labels: tuple[int, int] | None = None  # How many matched a claim, and of how many.


def find_in_values(column: Column, cells: Cells, domain: Domain) -> Findings:
    """Count the placeholders and invalid values in an attribute's claims."""
    codes = cells.codes[cells.spellings.of]

    def commonest(flag: str) -> list[tuple[int, Value, int]]:
        """List the hash, spelling and claim count of each flagged value, commonest first."""
        flagged = np.sort(codes[(cells.parsed[flag] & ~cells.parsed["is_copy"])[codes]])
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


def find_conventions(
    batch: Batch, name: str, cells: Cells, reader: ClaimReader
) -> tuple[FoundConvention, ...]:
    """Describe the conventions that apply to an attribute, with examples from its cells."""
    domain, found = reader.domain(name), []
    if not (domain.decorations or domain.conventions):
        return ()
    codes = cells.codes[cells.spellings.of]
    is_copy = cells.parsed["is_copy"][codes]
    as_given = parse_uncached(cells.values, domain.kind)["identity"][cells.origins[codes]]
    is_translated = (as_given != cells.parsed["identity"][codes]) & ~is_copy

    def add(sources: list[str], description: str, among: Flags) -> None:
        own = [code for code, source in enumerate(batch.sources.values) if source in sources]
        examples = _examples(cells, among & np.isin(batch.sources.codes[cells.rows], own))
        found.append(FoundConvention(sources, description, examples))

    for decoration in domain.decorations:
        parts = {part: getattr(decoration, part) for part in ("prefix", "suffix", "separators")}
        named = " and ".join(f"the {part} {text!r}" for part, text in parts.items() if text)
        if decoration.sources:  # The config's have none.
            add(list(decoration.sources), f"no meaning in {named}", is_translated)
    for source in domain.conventions:
        convention = reader.convention(name, source)
        if convention.scale != 1:
            add([source], f"numbers to be multiplied by {convention.scale:g}", is_translated)
        if count := len(convention.synonyms):
            add([source], f"another name for {count:,} of the values", is_translated)
        if (loss := convention.loss) and loss.places is not None:
            add([source], f"numbers rounded to the nearest {10.0**-loss.places:g}", is_copy)
        elif loss:
            add([source], f"text cut to {loss.width} characters", is_copy)
    return tuple(found)


def _examples(cells: Cells, among: Flags) -> list[tuple[Value, Value]]:
    """Return the commonest flagged spellings, each with the best other one of its candidate."""
    texts = cells.origins[cells.codes]
    examples: dict[int, int] = {}
    spellings = cells.spellings.of[among]
    counts = np.bincount(texts[spellings])[texts[spellings]]
    for spelling in spellings[np.argsort(-counts, kind="stable")].tolist():
        if texts[spelling] not in examples:
            others = np.flatnonzero(cells.candidates.of == cells.candidates.of[spelling])
            if len(others := others[texts[others] != texts[spelling]]):
                examples[texts[spelling]] = texts[others[cells.qualities[others].argmax()]]
        if len(examples) == _MAX_EXAMPLES:
            break
    return [(cells.values[own], cells.values[other]) for own, other in examples.items()]
