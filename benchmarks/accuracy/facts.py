"""Scores fact fusion: the F1 of the accepted facts, among those that have a label."""

from collections import defaultdict
from collections.abc import Set
from typing import Any

import stream_fusion
from benchmarks.accuracy.data_sets import DataSet, Row, read_rows, sample_for_training
from benchmarks.accuracy.scores import Score, Trial
from stream_fusion.facts.evaluation import Evaluation, evaluate_facts
from stream_fusion.facts.training import Quality
from stream_fusion.formats.files.fact_files import read_claims
from stream_fusion.library.inputs import config_of

Fact = tuple[str, ...]  # The subject, relation and object, ignoring case and spacing.

_FACT_COLUMNS = "subject", "relation", "object"


def score_facts(trial: Trial) -> list[Score]:
    """Train on the labels of some subjects and score the others, once for each split."""
    path, config = trial.data_set.claims_file, _config(trial.data_set)
    labels = read_rows(trial.data_set.labels_file, [*_FACT_COLUMNS, "correct"])
    extractors = defaultdict(set)
    for row in read_rows(path, [*_FACT_COLUMNS, "extractor"]):
        extractors[_fact_of(row)].add(row["extractor"])
    labelled = set(map(_fact_of, labels)) & extractors.keys()
    true = {_fact_of(row) for row in labels if row["correct"].strip().lower() in ("1", "true")}

    scores = []
    for seed in trial.seeds:
        training = sample_for_training((fact[0] for fact in extractors), trial.label_share, seed)
        given = [row for row in labels if _fact_of(row)[0] in training]
        model = stream_fusion.train_facts(path, given, config=config) if given else None
        verdicts = {
            _fact(verdict.subject, verdict.relation, spelling): verdict
            for verdict in stream_fusion.fuse_facts(path, model, config=config)
            for spelling in (verdict.object, *verdict.spellings)
        }
        held_out = {fact for fact in labelled if fact[0] not in training}
        if not held_out:
            raise stream_fusion.FusionError("No held-out fact has a label.")
        judged = sorted(held_out & verdicts.keys())
        accepted = {fact for fact in judged if verdicts[fact].accepted}
        votes = {fact: len(extractors[fact]) for fact in held_out}
        scores.append(
            Score(
                _best_vote(votes, true & held_out),
                _f1(accepted, true & held_out),
                [(verdicts[fact].probability, fact in true) for fact in judged],
            )
        )
    return scores


def compare_methods(data_set: DataSet, trained_on: DataSet | None) -> Evaluation:
    """Run `evaluate-facts`: by cross-validation, or with a model of another data set."""
    config, model = _config(data_set), None
    if trained_on:
        claims, labels = trained_on.claims_file, trained_on.labels_file
        model = stream_fusion.train_facts(claims, labels, config=config)
    extractions, known = read_claims([data_set.claims_file], [data_set.labels_file])
    return evaluate_facts(extractions, known, config_of(config), model)


def _best_vote(votes: dict[Fact, int], true: Set[Fact]) -> float:
    """Return the F1 of a vote whose threshold is chosen with hindsight."""
    return max(
        _f1({fact for fact, count in votes.items() if count >= threshold}, true)
        for threshold in set(votes.values())
    )


def _f1(accepted: Set[Fact], true: Set[Fact]) -> float:
    return Quality(len(accepted & true), len(accepted), len(true)).f1


def _config(data_set: DataSet) -> dict[str, Any]:
    return {"facts": {"single_valued": list(data_set.settings.single_valued)}}


def _fact_of(row: Row) -> Fact:
    return _fact(*(row[column] for column in _FACT_COLUMNS))


def _fact(*parts: str) -> Fact:
    return tuple(" ".join(part.casefold().split()) for part in parts)
