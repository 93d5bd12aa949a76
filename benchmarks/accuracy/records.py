"""Scores record fusion: the share of held-out cells that get their true value."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

import stream_fusion
from benchmarks.accuracy.data_sets import Row, Settings, read_rows, sample_for_training
from benchmarks.accuracy.matchers import Matcher
from benchmarks.accuracy.scores import Score, Trial


@dataclass(frozen=True)
class _Cell:
    """An attribute of a cluster that has a known truth and at least one claim."""

    cluster_id: str
    attribute: str
    truth: str
    matcher: Matcher
    vote: float  # The chance that a majority vote is right, if it breaks ties at random.


def score_records(trial: Trial) -> list[Score]:
    """Train and fuse once for each split of the trial."""
    data_set = trial.data_set
    rows = read_rows(data_set.claims_file, ["cluster_id"])
    truth = read_rows(data_set.labels_file, ["cluster_id"])
    cells = list(_cells(rows, truth, data_set.settings))
    if not trial.has_sources:
        for row in rows:
            row.pop("source", None)
    records = data_set.claims_file if trial.has_sources else rows

    scores = []
    for seed in trial.seeds:
        training = sample_for_training(map(_cluster_id, truth), trial.label_share, seed)
        held_out = [cell for cell in cells if cell.cluster_id not in training]
        if not held_out:
            raise stream_fusion.FusionError("No held-out cell has both a truth and a claim.")
        labels = [row for row in truth if _cluster_id(row) in training]
        fused = stream_fusion.fuse(records, stream_fusion.train(records, labels or None))
        scores.append(_score(fused, held_out, data_set.settings))
    return scores


def _score(
    fused: Iterable[stream_fusion.FusedRecord], cells: list[_Cell], settings: Settings
) -> Score:
    """Compare the fused values with the truth. A cell without a value counts as wrong."""
    by_id = {record.cluster_id: record for record in fused}
    right, answers = 0, []
    for cell in cells:
        record = by_id.get(cell.cluster_id)
        if record is None or record.values.get(cell.attribute) is None:
            continue
        value = str(record.values[cell.attribute])
        right += cell.matcher.matches(value, cell.truth)
        matcher = settings.match_for_confidence or cell.matcher
        confidence = record.evidence[cell.attribute].confidence
        answers.append((confidence, matcher.matches(value, cell.truth)))
    return Score(fmean(cell.vote for cell in cells), right / len(cells), answers)


def _cells(rows: list[Row], truth: list[Row], settings: Settings) -> Iterator[_Cell]:
    """Yield the cells that can be scored."""
    clusters = defaultdict(list)
    for row in _latest_versions(rows):
        clusters[_cluster_id(row)].append(row)
    unknown = {"", *map(_normalized, settings.unknown_truth)}
    for labels in truth:
        cluster_id = _cluster_id(labels)
        for attribute, true_value in labels.items():
            if attribute == "cluster_id" or _normalized(true_value) in unknown:
                continue
            claims = [row.get(attribute, "") for row in clusters[cluster_id]]
            if leaders := _most_frequent(claims):
                matcher = settings.match_attribute.get(attribute, settings.match)
                vote = fmean(matcher.matches(leader, true_value) for leader in leaders)
                yield _Cell(cluster_id, attribute, true_value, matcher, vote)


def _most_frequent(claims: list[str]) -> list[str]:
    """Return one spelling of each claim that has the most votes, ignoring case."""
    spellings = {_normalized(claim): claim for claim in claims}
    votes = Counter(filter(None, map(_normalized, claims)))
    most = max(votes.values(), default=0)
    return [spellings[claim] for claim, count in votes.items() if count == most]


def _latest_versions(rows: list[Row]) -> Iterable[Row]:
    """Keep the latest row of each record, so that the vote does not count outdated versions."""
    if not all("record_id" in row and "updated_at" in row for row in rows):
        return rows
    latest: dict[tuple[str, str | int], Row] = {}
    for number, row in enumerate(rows):
        key = row.get("source", ""), row["record_id"] or number
        if key not in latest or row["updated_at"] >= latest[key]["updated_at"]:
            latest[key] = row
    return latest.values()


def _cluster_id(row: Row) -> str:
    return row["cluster_id"].strip()


def _normalized(text: str) -> str:
    return text.strip().casefold()
