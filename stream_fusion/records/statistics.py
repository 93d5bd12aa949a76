"""Defines the database's statistics, frozen at training so that a cluster fuses by itself."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np

from stream_fusion.core.group_index import Floats, Indices
from stream_fusion.records.confusions import Confusions
from stream_fusion.records.constraints import Constraint
from stream_fusion.records.domains import Domain
from stream_fusion.records.similarity import Similarities, Similarity
from stream_fusion.records.source_votes import SourceIndex
from stream_fusion.records.vocabulary import Counts, Vocabulary


@dataclass(frozen=True)
class AttributeStatistics:
    """Holds what training learned about one attribute's values and sources."""

    domain: Domain
    trust: Floats  # The weight of each source's vote; the last is for any other source.
    wrong_values: float  # How many a mistaken source in effect chooses among.
    frequencies: Counts
    common_values: Vocabulary
    similarity: Similarity
    confusions: Confusions


@dataclass(frozen=True)
class Authorities:
    """Holds the systems of record that the labels revealed."""

    sources: Vocabulary  # Places in the index of sources.
    shapes: Vocabulary  # Formats that identify one, in records that name no source.

    def __bool__(self) -> bool:
        return bool(len(self.sources.keys) or len(self.shapes.keys))


@dataclass(frozen=True)
class DatasetStatistics:
    """Holds the statistics of each attribute, and those that all attributes share."""

    profiles: dict[str, AttributeStatistics]
    partners: tuple[str, ...]  # The attributes that describe a record to the others.
    source_index: SourceIndex
    authorities: Authorities
    shapes: Vocabulary  # Formats of values.
    layouts: Vocabulary  # Formats of whole records, which identify a source that is not named.
    rules: tuple[str, ...]  # The denial constraints, as the config gave them.
    constraints: tuple[Constraint, ...]
    index: Counts  # For the constraints that compare a record with those of other clusters.

    @property
    def kinds(self) -> dict[str, str]:
        return {name: profile.domain.kind.name for name, profile in self.profiles.items()}

    @property
    def domains(self) -> dict[str, Domain]:
        return {name: profile.domain for name, profile in self.profiles.items()}

    @cached_property
    def places(self) -> dict[str, int]:
        """Number the attributes. The arrays below have an entry for each, in this order."""
        return {name: place for place, name in enumerate(self.profiles)}

    @cached_property
    def trust(self) -> Floats:
        return np.array([profile.trust for profile in self.profiles.values()])

    @cached_property
    def log_wrong_values(self) -> Floats:
        return np.log([profile.wrong_values for profile in self.profiles.values()])

    @cached_property
    def similarities(self) -> Similarities:
        fields = zip(*(astuple(each.similarity) for each in self.profiles.values()), strict=True)
        return Similarities(*map(np.array, fields))

    @cached_property
    def partner_places(self) -> Indices:
        return np.array([self.places[name] for name in self.partners], np.intp)
