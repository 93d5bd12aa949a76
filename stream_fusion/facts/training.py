"""Trains a fact model. Each stage learns from the held-out predictions of the one before."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.config import Config, FactMethod
from stream_fusion.core.group_index import Flags, Floats, GroupIndex, Indices, Numbers
from stream_fusion.facts.acceptance import Calibration, eligible
from stream_fusion.facts.claims import Label
from stream_fusion.facts.classifier import features_beside_consensus
from stream_fusion.facts.columns import AnyExtractions, Extractions
from stream_fusion.facts.consensus import Consensus
from stream_fusion.facts.features import Features, consensus_features, provenance_features
from stream_fusion.facts.fitting import fit_classifier, fit_curve, fit_stack, fit_wording
from stream_fusion.facts.fuser import FactModel, Learnt, tally_with
from stream_fusion.facts.schema import Schema
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.stacking import FeatureLayout
from stream_fusion.facts.table import BINS, UNKNOWN, FactTable, in_chunks, ranks_of_bins
from stream_fusion.facts.text_features import wording_features

MOST_LABELS = 30_000
MOST_EXTRACTIONS = 300_000


@dataclass(frozen=True)
class Quality:
    """Holds the counts behind the precision, recall and F1 of the accepted facts.

    Recall is measured over the true facts that were extracted.
    """

    right: int = 0
    accepted: int = 0
    true: int = 0

    @classmethod
    def of(cls, accepted: Flags, true: Flags) -> "Quality":
        return cls(int((accepted & true).sum()), int(accepted.sum()), int(true.sum()))

    def __add__(self, other: "Quality") -> "Quality":
        return Quality(
            self.right + other.right, self.accepted + other.accepted, self.true + other.true
        )

    @property
    def precision(self) -> float:
        return self.right / max(self.accepted, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.accepted + self.true, 1)


@dataclass(frozen=True)
class Trial:
    """Holds one method's results on held-out subjects."""

    brier_score: float  # It picks the winner: on few labels, F1 often picks the worse one.
    quality: Quality
    # For `consensus`, that is the meta-classifiers' own majority.
    without_consensus: Quality


@dataclass(frozen=True)
class Training:
    """Holds a trained model, the counts of its labels, and each method's held-out results."""

    model: FactModel
    true: int  # Labelled facts that some extractor found, as far as they were used.
    false: int
    trials: dict[FactMethod, Trial] = field(default_factory=dict)  # Too few labels give none.


def train_facts(extractions: AnyExtractions, labels: Sequence[Label], config: Config) -> Training:
    """Train a fact model. With too few true or false labels, it holds only the schema."""
    schema = Schema().under(config)
    extractions = Extractions.of(extractions)
    table = labelled_table(extractions, labels, schema)
    true, false = int((table.truth == 1).sum()), int((table.truth == 0).sum())
    if min(true, false) < SETTINGS.fewest_labels:
        return Training(FactModel(schema), true, false)
    learnt, trials = _learn(table, extractions)
    learnt = replace(learnt, method=config.facts.method or learnt.method)
    return Training(FactModel(schema, learnt), true, false, trials)


def labelled_table(
    extractions: AnyExtractions, labels: Sequence[Label], schema: Schema
) -> FactTable:
    """Build the table of the subjects with a labelled fact, or of a fixed sample if too many."""
    extractions = Extractions.of(extractions)
    sizes = dict(zip(extractions.root.values, np.bincount(extractions.root.codes), strict=True))
    labelled: Counter[str] = Counter()
    for chunk in in_chunks(extractions.of_roots({label.root for label in labels}), labels):
        table = FactTable(*chunk, schema)
        labelled.update(table.keys[place].root for place in table.labelled)
    sample, facts, size = set(), 0, 0
    for root in sorted(labelled, key=lambda root: sha256(root.encode()).digest()):
        if facts >= MOST_LABELS or size >= MOST_EXTRACTIONS:
            break
        sample.add(root)
        facts, size = facts + labelled[root], size + sizes[root]
    return FactTable(
        extractions.of_roots(sample), [label for label in labels if label.root in sample], schema
    )


def folds_of(table: FactTable) -> Indices:
    """Assign each fact to a cross-validation fold, stratified by its subject's labels.

    A subject stays in one fold, unless too few subjects have true labels or false labels.
    """
    groups = GroupIndex.by_value(key.root for key in table.keys)
    if min(len(set(groups.of[table.truth == truth])) for truth in (0, 1)) < SETTINGS.folds:
        groups = GroupIndex(np.arange(len(table)), len(table))
    # Dealing the groups out kind by kind leaves every fold's complement with both kinds.
    has_false, has_true = (groups.sum(table.truth == truth) > 0 for truth in (0, 1))
    shuffled = np.random.default_rng(0).permutation(groups.size)
    return np.argsort(np.lexsort((shuffled, has_false, has_true)))[groups.of] % SETTINGS.folds


def best_cut(scores: Numbers, allowed: Flags, true: Flags) -> Quality:
    """Return the quality at the threshold with the highest F1, accepting only `allowed` facts."""
    if not len(scores):
        return Quality()
    levels = GroupIndex.by(-scores)
    right, accepted = levels.sum(allowed & true).cumsum(), levels.sum(allowed).cumsum()
    best = np.argmax(right / (accepted + true.sum()).clip(1))
    return Quality(int(right[best]), int(accepted[best]), int(true.sum()))


def _learn(
    table: FactTable, all_extractions: AnyExtractions
) -> tuple[Learnt, dict[FactMethod, Trial]]:
    """Fit and calibrate both methods, and choose the one with the lower held-out Brier score.

    `table` holds the labelled subjects. The consensus is solved over `all_extractions`.
    """
    known, true, folds = table.truth != UNKNOWN, table.truth == 1, folds_of(table)

    def held_out(predict_from: Callable[[Flags], Floats]) -> Floats:
        """Predict each fact with a model that was fitted on the other folds' labelled facts."""
        by_fold = [predict_from(known & (folds != fold)) for fold in range(SETTINGS.folds)]
        predictions: Floats = np.array(by_fold)[folds, np.arange(len(table))]
        return predictions

    def classified(features: Features) -> Floats:
        return held_out(lambda rows: fit_classifier(features, rows, true).margins(features))

    layout, provenance = _layout(table), provenance_features(table)
    columns, words = layout.features(table, provenance), wording_features(table)
    stack = fit_stack(layout, columns, known, true)
    stacked = held_out(lambda rows: fit_stack(layout, columns, rows, true).margins(columns))
    wording = held_out(lambda rows: words.margins(fit_wording(words, rows, true)))

    # The labels are left out, because the facts to be judged in use have none.
    tally = tally_with(stack, table.schema, all_extractions, [])
    consensus = Consensus.of(tally, with_classifiers=True)
    scores = consensus.scores(table, stacked > 0)
    beside = features_beside_consensus(table, consensus, provenance, stacked, wording)
    features = beside | consensus_features(table, consensus, scores)

    # A method's margins with Consensus Maximization, and without. The first wins a tie.
    margins: dict[FactMethod, tuple[Floats, Floats]] = {
        "consensus": (np.log(scores), (stacked > 0).sum(axis=1, dtype=np.float64)),
        "classifier": (classified(features), classified(beside)),
    }
    calibrations, trials = {}, {}
    for method, (with_consensus, without) in margins.items():
        calibrations[method], quality = _calibrate(table, with_consensus)
        errors = (calibrations[method].probability(with_consensus) - true)[known]
        trials[method] = Trial(float(np.mean(errors**2)), quality, _calibrate(table, without)[1])
    winner = min(trials, key=lambda method: trials[method].brier_score)
    classifier = fit_classifier(features, known, true)
    return Learnt(winner, calibrations, stack, fit_wording(words, known, true), classifier), trials


def _calibrate(table: FactTable, margins: Floats) -> tuple[Calibration, Quality]:
    """Fit a calibration and its cut to these margins, and return it with the quality it reaches."""
    known, true = table.truth != UNKNOWN, table.truth == 1
    curve = Calibration(*fit_curve(margins[known], true[known]), cut=0)
    probability = curve.probability(margins)
    allowed = eligible(table, probability)
    # For calibrated probabilities the best cut is half the best F1, and
    # that figure varies far less between samples than the place where F1 happens to peak.
    cut = round(best_cut(probability[known], allowed[known], true[known]).f1 / 2, 4)
    accepted = allowed & (probability >= cut)
    return replace(curve, cut=cut), Quality.of(accepted[known], true[known])


def _layout(table: FactTable) -> FeatureLayout:
    """Choose the meta-classifiers' columns from the extractors and relations that have labels."""
    known = table.truth != UNKNOWN
    taught = np.unique(table.extractor_of_vote[known[table.fact_of_vote]])
    relations = Counter(table.keys[place].relation for place in np.flatnonzero(known))
    counts, stated = np.zeros((len(table.extractors), BINS)), table.confidence_bins >= 0
    np.add.at(counts, (table.extractor_of_vote[stated], table.confidence_bins[stated]), 1)
    return FeatureLayout(
        tuple(table.extractors[column] for column in taught),
        tuple(
            sorted(
                name for name, count in relations.items() if count >= SETTINGS.fewest_per_relation
            )
        ),
        ranks_of_bins(counts[taught]),
    )
