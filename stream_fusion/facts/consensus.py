"""Derives each voter's weight from all the facts together, and scores facts with those weights."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property

import msgspec
import numpy as np

from stream_fusion.core.group_index import Flags, Floats, Numbers
from stream_fusion.facts.change_rates import Dynamics, fitted_dynamics
from stream_fusion.facts.maximization import Solution, maximize_consensus, within_subjects
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.table import MIDDLE, FactTable, ranks_of_bins
from stream_fusion.facts.tally import (
    CLASSIFIERS,
    FALSE,
    FIRST_EXTRACTOR,
    TRUE,
    UNLABELLED,
    VOTE,
    Counts,
    Tally,
    relation_hash,
)


@dataclass(frozen=True)
class Consensus:
    """Holds the voters' weights and the quorums that Consensus Maximization found.

    The numbers are rounded coarsely, so that they are the same on any machine, and a few new facts
    seldom move them.
    """

    weights: dict[str, float]  # What an extractor's yes adds to a score. The average vote adds 1.
    classifier_weights: Floats
    quorum: float  # The weight of votes that it takes to accept a fact.
    quorums: dict[int, float]  # By hash, for the relations that too few extractors cover.
    ranks: dict[str, Floats]  # Per confidence bin.
    trust: dict[str, float]  # Reliability against the average vote's.
    likeness: Floats  # Per pair of extractors: how much of their output they share.
    dynamics: dict[int, Dynamics]  # By the hash of a relation with dated documents.
    reliability: dict[str, float]  # The share believed true. It is only reported, and so is exact.

    @classmethod
    def of(cls, tally: Tally, with_classifiers: bool) -> "Consensus":
        """Solve for the consensus of a tally, with or without the meta-classifiers as anchors."""
        names, pairs = tally.extractors, tally.pairs()
        anchors = [VOTE, *CLASSIFIERS] if with_classifiers else [VOTE]
        solution = maximize_consensus(tally, anchors)
        shared = pairs.sum(axis=0)[FIRST_EXTRACTOR:, FIRST_EXTRACTOR:]
        weights, unit = _relative_weights(solution, shared.diagonal())
        quorum = _quorum(shared, tally.facts)
        quorums: dict[int, float] = {}
        for block in solution.coverage:
            halves = zip(block.relations, (block.is_regular @ weights / 2).tolist(), strict=True)
            quorums |= {relation: half for relation, half in halves if half < quorum}
        reliability, average = _reliability(pairs, anchors, solution)
        size = np.sqrt(shared.diagonal() + SETTINGS.prior_facts)

        def by_name(values: Numbers) -> dict[str, float]:
            return dict(zip(names, values.tolist(), strict=True))

        return cls(
            weights=by_name(weights),
            classifier_weights=_coarse(solution.weights[CLASSIFIERS].clip(0) / unit, steps=4),
            quorum=quorum,
            quorums=quorums,
            ranks=dict(zip(names, _coarse(ranks_of_bins(tally.confidences())), strict=True)),
            trust=by_name(_coarse(reliability / average).clip(1 / SETTINGS.weight_steps)),
            likeness=_coarse(shared / np.outer(size, size)),
            dynamics={key: fitted_dynamics(row) for key, row in tally.outcomes().items()},
            reliability=by_name(reliability),
        )

    @cached_property
    def id(self) -> str:
        """Return a digest that is equal for two consensuses that give the same verdicts."""
        content = [
            getattr(self, field.name) for field in fields(self) if field.name != "reliability"
        ]
        encoded = msgspec.msgpack.encode(content, enc_hook=np.ndarray.tobytes)
        return hashlib.sha256(encoded).hexdigest()[:16]

    def scores(self, table: FactTable, classified: Flags | None) -> Floats:
        """Return each fact's score, u in the paper, as if the fact had no label.

        Raw scores crowd around one value, so these are scaled: 0 for a fact that nobody reports,
        and 1 at the quorum. The majority vote is only an anchor, because adding it would count the
        extractors twice. `classified` holds each meta-classifier's yes or no for each fact.
        """
        sureness = 1 + SETTINGS.confidence_span * (table.confidence_ranks(self.ranks) - MIDDLE)
        support = table.total(table.per_vote(self.weights, 1) * sureness)
        quorum = table.relation.array(
            lambda relation: self.quorums.get(relation_hash(relation), self.quorum), float
        )
        scores = within_subjects(table, support / quorum)
        # A meta-classifier's yes weighs several votes, and says nothing of a fact's neighbours.
        if classified is not None:
            for said_yes, weight in zip(classified.T, self.classifier_weights, strict=True):
                scores += weight * said_yes / quorum
        return scores

    def dynamics_of(self, relation: str) -> Dynamics:
        """Return how often the relation changes, and how often its documents are right."""
        return self.dynamics.get(relation_hash(relation), Dynamics())

    def independent_votes(self, table: FactTable) -> Floats:
        """Return each fact's number of votes, counting extractors that always agree as one."""
        place = {name: place for place, name in enumerate(self.weights)}
        places = [place.get(name, len(place)) for name in table.extractors]
        likeness = np.pad(self.likeness, (0, 1))[np.ix_(places, places)]
        np.fill_diagonal(likeness, 1)
        said = np.zeros((len(table), len(places)))
        said[table.fact_of_vote, table.extractor_of_vote] = 1
        # The likeness is coarse, so its matrix product is exact.
        votes: Floats = table.votes**2 / ((said @ likeness) * said).sum(axis=1)
        return votes


def _coarse(values: Numbers, steps: int = SETTINGS.weight_steps) -> Floats:
    """Round the values to multiples of 1 / `steps`."""
    # LAPACK's last bits differ between machines, and must not break a tie.
    coarse: Floats = np.round(np.round(values * steps, 6)) / steps + 0.0  # No negative zero.
    return coarse


def _relative_weights(solution: Solution, said: Counts) -> tuple[Floats, float]:
    """Return the extractors' weights as multiples of the average vote's weight, and that weight."""
    weights, contested = solution.weights[FIRST_EXTRACTOR:], said - solution.uncontested[:, 0]
    if contested @ weights <= 0:
        return np.ones(len(weights)), 1
    unit = contested @ weights / contested.sum()
    relative = (contested * weights / unit + SETTINGS.prior_facts) / (
        contested + SETTINGS.prior_facts
    )
    return _coarse(relative.clip(SETTINGS.lightest_vote, SETTINGS.heaviest_vote)), unit


def _quorum(shared: Counts, facts: int) -> float:
    """Return the weight of votes that it takes to accept a fact.

    Usually two average votes pass it, and one does not. It is higher where agreement is common.

    Extractors that hardly ever overlap cover different ground, and then one vote is enough.
    """
    votes = int(shared.trace())
    if not votes:
        return 1
    mean_votes = int(shared.sum()) / votes  # How many votes the average vote's fact has.
    quorum = min(max(1.5, 0.62 * mean_votes), 0.5 + 5 * (votes / facts - 1))
    return round(quorum * SETTINGS.weight_steps) / SETTINGS.weight_steps


def _reliability(pairs: Counts, anchors: list[int], solution: Solution) -> tuple[Floats, float]:
    """Return the mean score of each extractor's facts, and the mean over all their votes.

    A label is a score of 0 or 1. Other scores are stretched so that the anchors' No groups have a
    mean of 0 and their Yes groups a mean of 1. What one extractor alone covers cannot be scored.
    """
    unlabelled = pairs[UNLABELLED].astype(np.float64)
    unlabelled[FIRST_EXTRACTOR:] -= solution.uncontested
    sizes, sums = unlabelled[:, 0], unlabelled @ solution.weights
    believed, judged = pairs[TRUE, 0].astype(np.float64), pairs[TRUE, 0] + pairs[FALSE, 0]
    said_yes, said_no = sizes[anchors].sum(), (sizes[0] - sizes[anchors]).sum()
    high = sums[anchors].sum() / max(said_yes, 1)
    low = (sums[0] - sums[anchors]).sum() / max(said_no, 1)
    if said_yes and high > low:
        believed += ((sums - low * sizes) / (high - low)).clip(0, sizes)
        judged = judged + sizes
    believed, judged = believed[FIRST_EXTRACTOR:], judged[FIRST_EXTRACTOR:]
    average = (believed.sum() + 1) / (judged.sum() + 2)
    return (believed + SETTINGS.prior_facts * average) / (judged + SETTINGS.prior_facts), average
