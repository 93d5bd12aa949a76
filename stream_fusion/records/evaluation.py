"""Measures record fusion on labels that the model did not learn from."""

from collections.abc import Iterator
from dataclasses import replace

from threadpoolctl import threadpool_limits

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.records.batch import Batch, Column
from stream_fusion.records.features.registry import FEATURES
from stream_fusion.records.holds import apply_holds
from stream_fusion.records.ignored import without_ignored
from stream_fusion.records.model import RecordModel
from stream_fusion.records.scorer import RecordScorer
from stream_fusion.records.settings import SETTINGS, Hyperparameters
from stream_fusion.records.training.calibration import calibrate, held_out_outcomes
from stream_fusion.records.training.label_spellings import in_spelling_of_claims
from stream_fusion.records.training.labels import Truth, label
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.records.training.sampling import labelled_first, take
from stream_fusion.records.training.selection import Selection
from stream_fusion.records.training.stagewise import Stagewise
from stream_fusion.records.training.trainer import Progress, prepare, train


def evaluate(model: RecordModel, batch: Batch, truth: Truth, config: Config) -> dict[str, Outcomes]:
    """Score a model, as `fuse` would run it, on the labelled clusters."""
    batch = without_ignored(batch, config)
    batch, _ = apply_holds(take(batch, labelled_first(batch, truth)[0]), model.holds)
    scorer = RecordScorer(model, config)
    labels = label(batch, truth, scorer.reader, model.statistics)
    if (respelled := in_spelling_of_claims(batch, truth, scorer.reader, labels)) is not truth:
        labels = label(batch, respelled, scorer.reader, model.statistics)
    outcomes = {}
    for name, ranking in scorer.rank(batch).items():
        cells = labels[name].cells
        confidence = ranking.confidence[cells.claims.common(ranking.candidate_of_row[cells.rows])]
        outcomes[name] = Outcomes.of(labels[name], confidence, labels[name].is_known)
    return outcomes


def cross_validate(
    batch: Batch, truth: Truth, config: Config, folds: int, progress: Progress
) -> dict[str, Outcomes]:
    """Train afresh for each fold, choice of settings included, without that fold's labels."""
    labelled = [batch.cluster_ids[cluster] for cluster in labelled_first(batch, truth)[0]]
    if len(labelled) < folds:
        raise FusionError(
            f"The truth covers {len(labelled)} of the records' clusters, too few for {folds} "
            "folds. Check that both use the same cluster ids, or label more."
        )
    results = []
    for fold in range(folds):
        progress(f"Fold {fold + 1} of {folds}")
        held_out = {cluster: truth[cluster] for cluster in labelled[fold::folds]}
        training_labels = {
            cluster: truth[cluster] for cluster in labelled if cluster not in held_out
        }
        results.append(evaluate(train(batch, training_labels, config)[0], batch, held_out, config))
    return {name: Outcomes.join(result[name] for result in results) for name in results[0]}


def ablate(batch: Batch, truth: Truth, config: Config, progress: Progress) -> dict[str, Outcomes]:
    """Score the chosen hyperparameters, then variants with one change, on the same folds."""
    with threadpool_limits(1):
        stagewise = Stagewise(prepare(batch, truth, config, progress))
        chosen = Selection(stagewise).choose(progress).hyperparameters
        results = {}
        for title, hyperparameters in _variants(chosen, bool(config.constraints)):
            progress(f"Ablation: {title}")
            results[title] = _held_out(stagewise, hyperparameters)
        if batch.sources.values:
            # Trust is woven into many features, so the column itself has to go.
            nameless = replace(batch, sources=Column.of([None] * len(batch.record_ids)))
            stagewise = Stagewise(prepare(nameless, truth, config, progress))
            results["without sources"] = _held_out(stagewise, chosen)
    return results


def _held_out(stagewise: Stagewise, hyperparameters: Hyperparameters) -> Outcomes:
    """Return the calibrated held-out outcomes of these hyperparameters, over all attributes."""
    scores = stagewise.design.split(stagewise.held_out_scores(hyperparameters))
    calibrations = calibrate(stagewise.training_set, scores)
    return Outcomes.join(held_out_outcomes(stagewise.training_set, scores, calibrations).values())


def _variants(
    chosen: Hyperparameters, has_constraints: bool
) -> Iterator[tuple[str, Hyperparameters]]:
    """Yield the title and hyperparameters of each ablation, starting with the chosen ones."""
    yield "as trained", chosen
    if chosen.stages > 1:
        yield f"1 stage, not {chosen.stages}", replace(chosen, stages=1)
    else:
        yield "2 stages, not 1", replace(chosen, stages=2)
    other = 0 if chosen.augmentation else max(SETTINGS.augmentations)
    yield f"augmentation {other}, not {chosen.augmentation:g}", replace(chosen, augmentation=other)
    unused = {"sources"} if has_constraints else {"sources", "constraints"}
    for group in dict.fromkeys(feature.group for feature in FEATURES.values()):
        if group not in unused:
            ids = frozenset(id for id, feature in FEATURES.items() if feature.group == group)
            yield f"without {group}", replace(chosen, without=ids)
