"""Lists every feature of the model, for training, scoring, `explain` and the ablation.

To add one, write a function of `Candidates`, list it, and give it a case in the tests' suite.
Sections are those of "Record fusion: A learning approach" (arXiv 2006.10208).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from stream_fusion.records.features import (
    attribute_level,
    database_level,
    record_level,
    similarity,
    sources,
    spelling,
    time,
)
from stream_fusion.records.features.candidates import Candidates
from stream_fusion.records.features.linear import Features, FeatureValues, Weights
from stream_fusion.values.parsed import QUALITY_WEIGHT


@dataclass(frozen=True)
class Feature:
    """Describes one feature, and holds the function that computes it."""

    id: str  # Models store it, so it never changes.
    label: str  # What `explain` shows.
    group: str  # The ablation leaves out a group at a time.
    compute: Callable[[Candidates], FeatureValues]
    section: str | None = None  # Of the paper; None for an addition.
    prior: float = 0.0  # Its weight before any label is seen.
    is_dynamic: bool = False  # It reads the previous stage's beliefs.


class Registry(dict[str, Feature]):
    """Maps each feature's id to the feature, in a fixed order."""

    def __init__(self, *features: Feature) -> None:
        super().__init__({feature.id: feature for feature in features})

    def compute(self, candidates: Candidates, ids: Iterable[str]) -> Features:
        """Compute the features with these ids for the candidates."""
        return {id: self[id].compute(candidates) for id in ids}

    @property
    def priors(self) -> Weights:
        """Return the weights that hold before any label is seen, leaving out the zeros."""
        return {id: np.array([feature.prior]) for id, feature in self.items() if feature.prior}


# fmt: off
FEATURES = Registry(
    Feature("format_bigrams", "format bigrams", "formats", attribute_level.format_bigrams, "3.1"),
    Feature("formats", "formats", "formats", attribute_level.formats),
    Feature("value_distance", "distance from the other values", "embeddings",
            attribute_level.value_distance, "3.1"),
    Feature("running_value", "running value", "the running value",
            attribute_level.running_value, "3.1", is_dynamic=True),
    Feature("frequency", "frequency in the column", "the value", attribute_level.frequency),
    Feature("value", "the value itself", "the value", attribute_level.value),
    Feature("highest", "highest value", "the value", attribute_level.highest),
    Feature("lowest", "lowest value", "the value", attribute_level.lowest),
    Feature("median", "middle value", "the value", attribute_level.median),
    Feature("longest", "longest value", "the value", attribute_level.longest),

    Feature("vote_share", "share of votes", "votes", record_level.vote_share, "3.2"),
    Feature("most_votes", "most votes", "votes", record_level.most_votes),
    Feature("co_occurrence", "co-occurrence", "co-occurrence",
            record_level.co_occurrence, "3.2", is_dynamic=True),
    Feature("truth_likeness", "records spelled like the truth", "formats",
            record_level.truth_likeness),
    Feature("record_formats", "record formats", "formats", record_level.record_formats),

    Feature("record_distance", "distance from the other records", "embeddings",
            database_level.record_distance, "3.3"),
    Feature("cluster_violations", "constraints in the cluster", "constraints",
            database_level.cluster_violations, "3.3", prior=-2),
    Feature("dataset_violations", "constraints across clusters", "constraints",
            database_level.dataset_violations, "3.3", prior=-3),

    Feature("sources", "sources", "sources", sources.sources, "3.3"),
    Feature("trusted_votes", "trusted votes", "votes", sources.trusted_votes, prior=1),
    Feature("confusions", "its sources' confusions", "sources", sources.confusions, prior=1),
    Feature("system_of_record", "system of record", "sources", sources.system_of_record, prior=5),

    Feature("age", "age of its newest claim", "time", time.age),
    Feature("first_age", "age of its first claim", "time", time.first_age),
    Feature("newest", "newest value", "time", time.newest),
    Feature("oldest", "oldest value", "time", time.oldest),
    Feature("changes", "sources that changed to it", "time", time.changes),

    Feature("alike_claims", "claims that are like it", "similar values",
            similarity.alike_claims, prior=1),
    Feature("general_claims", "more general claims", "similar values",
            similarity.general_claims, prior=1),
)

SPELLING_FEATURES = Registry(
    Feature("votes", "votes", "votes", spelling.votes, prior=1),
    Feature("most_votes", "most votes", "votes", spelling.most_votes),
    Feature("quality", "fuller and cleaner", "formats", spelling.quality, prior=QUALITY_WEIGHT),
    Feature("format_bigrams", "format bigrams", "formats", spelling.format_bigrams, "3.1"),
    Feature("formats", "formats", "formats", spelling.formats),
    Feature("sources", "sources", "sources", spelling.sources, "3.3"),
    Feature("system_of_record", "system of record", "sources", spelling.system_of_record, prior=5),
    Feature("completeness", "completeness of its records", "the record", spelling.completeness),
    Feature("record_formats", "record formats", "formats", spelling.record_formats),
)
# fmt: on
