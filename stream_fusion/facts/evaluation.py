"""Evaluates each fusion method beside the simpler baselines that it has to beat.

The best extractor and the vote's threshold are picked with hindsight, on the labels that score
them. That flatters them. The methods get no such help.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stream_fusion.core.config import Config, FactMethod
from stream_fusion.core.errors import FusionError
from stream_fusion.core.group_index import Flags, Floats, GroupIndex
from stream_fusion.core.logistic import calibration_error
from stream_fusion.facts.acceptance import accept, eligible
from stream_fusion.facts.claims import Extraction, Label
from stream_fusion.facts.features import provenance_features
from stream_fusion.facts.fuser import FactFuser, FactModel
from stream_fusion.facts.settings import SETTINGS
from stream_fusion.facts.stacking import NAMES, Stack
from stream_fusion.facts.table import UNKNOWN, FactTable
from stream_fusion.facts.training import Quality, best_cut, folds_of, labelled_table, train_facts

DEFAULT = "default"
NO_LABELS = "consensus without labels"


@dataclass(frozen=True)
class Evaluation:
    """Holds the number of labelled facts, and each method's results on them."""

    facts: int
    methods: dict[str, Quality]
    calibration_errors: dict[str, float]  # Only methods that give probabilities have one.


def evaluate_facts(
    extractions: Sequence[Extraction],
    labels: Sequence[Label],
    config: Config,
    model: FactModel | None = None,
) -> Evaluation:
    """Score every method with the given model or, without one, cross-validate by subject."""
    schema = (model or FactModel()).schema.under(config)
    table = labelled_table(extractions, labels, schema)
    known, true = table.truth != UNKNOWN, table.truth == 1
    if not true.any():
        raise FusionError("No extracted fact is labelled true, so there is nothing to score.")
    methods: dict[str, Quality] = defaultdict(Quality, _baselines(table))
    chances: dict[str, Floats] = defaultdict(lambda: np.zeros(len(table)))

    def score(fusers: dict[str, FactFuser], rows: Flags) -> None:
        """Add each fuser's results on these rows. They share one model, and so one consensus."""
        first = next(iter(fusers.values()))
        consensus = first.solve(first.tally(extractions, []))
        for name, fuser in fusers.items():
            probability = fuser.probability(table, consensus)
            accepted = accept(table, probability, fuser.calibration.cut)
            methods[name] += Quality.of(accepted[rows], true[rows])
            chances[name][rows] = probability[rows]

    score({NO_LABELS: FactFuser(FactModel(schema), _with_method("consensus", config))}, known)
    for fitted, rows in [(model, known)] if model else _folds(table, extractions, labels, config):
        fusers: dict[str, FactFuser] = {}
        if learnt := fitted.learnt:
            for name, accepted in _stacking(learnt.stack, table):
                methods[name] += Quality.of(accepted[rows], true[rows])
            fusers = {
                method: FactFuser(fitted, _with_method(method, config))
                for method in learnt.calibrations
            }
        score({**fusers, DEFAULT: FactFuser(fitted, config)}, rows)
    errors = {
        name: calibration_error(chance[known], true[known]) for name, chance in chances.items()
    }
    return Evaluation(int(known.sum()), dict(methods), errors)


def _with_method(method: FactMethod, config: Config) -> Config:
    """Return the config with this fact method."""
    return replace(config, facts=replace(config.facts, method=method))


def _folds(
    table: FactTable, extractions: Sequence[Extraction], labels: Sequence[Label], config: Config
) -> Iterator[tuple[FactModel, Flags]]:
    """Yield for each fold a model that saw none of its labels, and its labelled facts."""
    folds, spellings = folds_of(table), table.spellings
    fold_of = dict(zip(table.keys, folds.tolist(), strict=True))
    facts = (spellings.fact_of(spellings.variant_of(label)) for label in labels)
    label_folds = [fold_of.get(fact) for fact in facts]
    for fold in range(SETTINGS.folds):
        taught = [
            label for label, at in zip(labels, label_folds, strict=True) if at not in (fold, None)
        ]
        model = train_facts(extractions, taught, config).model
        if not model.learnt:
            raise FusionError(
                "There are too few labels to hold some out. Label at least "
                f"{3 * SETTINGS.fewest_labels} true and {3 * SETTINGS.fewest_labels} false facts, "
                "of many subjects."
            )
        yield model, (folds == fold) & (table.truth != UNKNOWN)


def _baselines(table: FactTable) -> dict[str, Quality]:
    """Score the baselines that need no model: the best single extractor and the best vote."""
    known, true = table.truth != UNKNOWN, table.truth == 1
    extractors = GroupIndex(table.extractor_of_vote, len(table.extractors))
    right, said = (extractors.sum(flags[table.fact_of_vote]) for flags in (true, known))
    alone = (Quality(int(r), int(s), int(true.sum())) for r, s in zip(right, said, strict=True))
    votes = table.votes.astype(np.float64)
    voted = (
        best_cut(votes[known], allowed[known], true[known])
        for allowed in (eligible(table, votes), known)
    )
    return {"best extractor": _best(alone), "best vote": _best(voted)}


def _stacking(stack: Stack, table: FactTable) -> Iterator[tuple[str, Flags]]:
    """Yield each meta-classifier's name, and the facts that it would accept by itself."""
    margins = stack.margins(stack.layout.features(table, provenance_features(table)))
    for name, column in zip(NAMES, margins.T, strict=True):
        yield f"stacking: {name}", accept(table, column, 0)


def _best(qualities: Iterable[Quality]) -> Quality:
    return max(qualities, key=lambda quality: quality.f1)
