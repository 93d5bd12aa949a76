"""Formats the results as the Markdown tables of the manual."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from benchmarks.accuracy.scores import Score, Trial, sure_but_wrong
from stream_fusion.facts.evaluation import NO_LABELS, Evaluation

_METHODS = {
    "best extractor": "Best extractor",
    "best vote": "Best vote",
    "stacking": "Stacking, best of six",
    NO_LABELS: "`consensus` without labels",
    "consensus": "`consensus`",
    "classifier": "`classifier`",
}


def score_table(results: Iterable[tuple[Trial, list[Score]]]) -> str:
    """Return a row for each trial, with the means over its splits."""
    rows = [
        [
            trial.data_set.title + ("" if trial.has_sources else ", without sources"),
            f"{100 * trial.label_share:g}%" if trial.label_share else "none",
            _figure(fmean(score.vote for score in scores)),
            _figure(fmean(score.ours for score in scores)),
            _figure(fmean(score.calibration_gap for score in scores)),
            _figure(sure_but_wrong(scores)),
        ]
        for trial, scores in results
    ]
    return _markdown(["Data", "Labels", "Vote", "Ours", "Gap", "Sure but wrong"], rows)


def method_table(columns: Sequence[tuple[str, Evaluation]]) -> str:
    """Return the F1 of each method of fact fusion, with a column for each evaluation."""
    rows = []
    for method, title in _METHODS.items():
        rows.append([title, *(_figure(_best_f1(result, method)) for _, result in columns)])
        gaps = [result.calibration_errors.get(method) for _, result in columns]
        if any(gap is not None for gap in gaps):
            rows.append(["Its calibration gap", *map(_figure, gaps)])
    return _markdown(["Method", *(heading for heading, _ in columns)], rows)


def _best_f1(result: Evaluation, method: str) -> float | None:
    """Return the F1 of the method's best variant. Variants are named `method: variant`."""
    variants = (quality for name, quality in result.methods.items() if name.split(":")[0] == method)
    return max((quality.f1 for quality in variants), default=None)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}".removeprefix("0")


def _markdown(headings: list[str], rows: list[list[str]]) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in (headings, *rows))
    return "\n".join([header, "|---|" + "--:|" * (len(headings) - 1), *body])
