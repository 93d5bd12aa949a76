"""Trains the successor of the service's model, and decides whether it may replace that model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from stream_fusion.core.config import Config
from stream_fusion.core.names import name_key
from stream_fusion.fusion.comparison import Comparison
from stream_fusion.fusion.fused import FusedRecord
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.learning.remembered_labels import RememberedLabels
from stream_fusion.learning.retraining import LEAST_NEW_LABELS, Occasion
from stream_fusion.records.batch import Batch
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.model import RecordModel
from stream_fusion.records.training.labels import Truth
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.sampling import shuffled, take, within
from stream_fusion.records.training.trainer import train

_COMPARED_ROWS = 20_000  # Two models are compared on a sample of this size.
_FEW_CHANGES = 0.03  # Of the values.
_LEAST_RECOVERED = 0.5  # Of a model's labels, for its successor to know about as much.
_LEAST_GAIN = 2.0  # In standard errors, for overrides to be learnt from.
# If a model has fewer of the overridden cells right, the stewards have only corrected it.
_LEAST_CONFIRMED = 0.25
# Learning from overrides may change or unsettle so little of what was at least this sure.
_SURE, _MOST_SURE_CHANGED, _MOST_CONFIDENCE_LOST = 0.9, 0.01, 0.03


class Successor(NamedTuple):
    """A newly trained model, and whether and why it should replace the current one."""

    model: RecordModel
    is_accepted: bool
    reason: str


class _Candidate(NamedTuple):
    model: RecordModel
    held_out: Outcomes  # On all labels, each scored by a fit that did not learn from it.
    has_learnt_overrides: bool = False


def train_successor(
    batch: Batch,
    overrides: Truth,
    current: RecordModel | None,
    occasion: Occasion,
    config: Config,
) -> Successor:
    """Train on a batch without held changes, with the current model's labels and the overrides."""
    remembered = RememberedLabels(current)
    recovered = remembered.truth_in(batch)
    truth = _without(recovered, overrides)
    new = _best_candidate(batch, truth, overrides, config)
    # The overrides stay with the service, which may lift them. So only the truth is passed on.
    model = replace(new.model, labels=remembered.hashes)
    if current is None:
        return Successor(model, True, "It is the first model.")
    if remembered.are_lost or _count(recovered) < _LEAST_RECOVERED * len(remembered.hashes):
        reason = f"{current.id} has learnt from labels that are not found in the service's data."
        return Successor(model, False, reason)
    current, verdict = replace(current, holds=()), ""
    if new.held_out.cells:
        old = _outcomes(current, batch, _joined(truth, overrides), config)
        verdict = (
            f"It has {new.held_out.precision:.1%} of {new.held_out.cells:,} held-out labels right, "
            f"and {current.id} has {old.precision:.1%}. "
        )
        # The current model may have learnt from these labels, so a near miss is no loss.
        if _gain(new.held_out, old) < -1:
            return Successor(model, False, verdict.strip())
    changed, unexplained = _changed_shares(batch, current, model, config)
    verdict += f"It changes {changed:.1%} of the values"
    is_proven = new.has_learnt_overrides or _count(truth) >= LEAST_NEW_LABELS
    if is_proven or occasion.outdates_model or changed <= _FEW_CHANGES:
        return Successor(model, True, f"{verdict}.")
    if unexplained <= _FEW_CHANGES:
        return Successor(model, True, f"{verdict}, mostly where a source or attribute is new.")
    return Successor(model, False, f"{verdict}, and nothing shows that it is right to.")


def _best_candidate(batch: Batch, truth: Truth, overrides: Truth, config: Config) -> _Candidate:
    """Return a model that has learnt from the overrides too, if that clearly helps.

    Stewards review the hardest cells, and often only correct the wrong ones. A model that takes
    those for typical learns to doubt, or to contradict, the sources' agreement.
    """
    model, report = train(batch, truth, config)
    reviewed = _outcomes(model, batch, overrides, config)
    plain = _Candidate(model, Outcomes.join([*report.held_out.values(), reviewed]))
    if reviewed.cells < LEAST_NEW_LABELS or reviewed.precision < _LEAST_CONFIRMED:
        return plain
    model, report = train(batch, _joined(truth, overrides), config)
    taught = _Candidate(model, Outcomes.join(report.held_out.values()), True)
    is_better = _gain(taught.held_out, plain.held_out) >= _LEAST_GAIN
    return taught if is_better and _keeps_sure_cells(batch, plain.model, model, config) else plain


def _keeps_sure_cells(batch: Batch, old: RecordModel, new: RecordModel, config: Config) -> bool:
    """Return whether the new model keeps the values and confidences that the old is sure of."""
    cells = changed = 0
    lost = 0.0
    for before, after in _fused_by_both(batch, old, new, config):
        for name, evidence in before.evidence.items():
            if evidence.confidence >= _SURE and (now := after.evidence.get(name)):
                cells += 1
                changed += evidence.records != now.records
                lost += evidence.confidence - now.confidence
    return changed <= _MOST_SURE_CHANGED * cells and lost <= _MOST_CONFIDENCE_LOST * cells


def _changed_shares(
    batch: Batch, old: RecordModel, new: RecordModel, config: Config
) -> tuple[float, float]:
    """Return the share of values that change, and the share that change for no new name.

    A new name is an attribute that the old model lacks, or such a source of either value.
    """
    sources, attributes = set(map(name_key, old.sources)), set(map(name_key, old.attributes))
    comparison, changed, unexplained = Comparison(examples=0), 0, 0
    for difference in comparison.differences(_fused_by_both(batch, old, new, config)):
        if difference.change != "respelled":
            backers = filter(None, (*difference.old.sources, *difference.new.sources))
            changed += 1
            unexplained += name_key(difference.attribute) in attributes and sources.issuperset(
                map(name_key, backers)
            )
    cells = sum(summary.cells for summary in comparison.attributes.values()) or 1
    return changed / cells, unexplained / cells


def _fused_by_both(
    batch: Batch, old: RecordModel, new: RecordModel, config: Config
) -> Iterator[tuple[FusedRecord, FusedRecord]]:
    """Yield a sample of the clusters, as each of the models fuses them."""
    sample = take(batch, within(batch, shuffled(batch, b"comparison"), _COMPARED_ROWS))
    before, after = (Fuser(model, config).fuse_batch(sample, (), {}) for model in (old, new))
    return ((record, after[name]) for name, record in before.items())


def _outcomes(model: RecordModel, batch: Batch, labels: Truth, config: Config) -> Outcomes:
    # Evaluation needs a cluster to score, even if it has no label.
    labels = labels or {batch.cluster_ids[0]: {}}
    return Outcomes.join(evaluate(model, batch, labels, config).values())


def _gain(new: Outcomes, old: Outcomes) -> float:
    """Return by how many standard errors of the old precision the new one is higher."""
    variance = max(old.precision * (1 - old.precision), 1 / (old.cells + 1)) / (old.cells + 1)
    return (new.precision - old.precision) / math.sqrt(variance)


def _count(truth: Truth) -> int:
    return sum(map(len, truth.values()))


def _without(truth: Truth, overrides: Truth) -> Truth:
    rows = (
        (cluster, {a: value for a, value in row.items() if a not in overrides.get(cluster, ())})
        for cluster, row in truth.items()
    )
    return {cluster: row for cluster, row in rows if row}


def _joined(truth: Truth, overrides: Truth) -> Truth:
    return truth | {cluster: truth.get(cluster, {}) | row for cluster, row in overrides.items()}
