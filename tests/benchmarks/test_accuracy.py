"""Tests of `make accuracy`, on small generated data sets."""

import csv
import random
from pathlib import Path

import pytest

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.data_sets import find_data_sets
from benchmarks.accuracy.matchers import Matcher
from benchmarks.accuracy.records import score_records
from benchmarks.accuracy.scores import Score, sure_but_wrong, trials_of


def write(path: Path, header: str, rows: list[tuple[object, ...]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def write_records(folder: Path) -> None:
    """One source is always right. In half of the clusters, two others agree on a wrong value."""
    rng, records, truth = random.Random(0), [], []
    for cluster in range(100):
        right, wrong = ("".join(rng.choices("abcdefghijk", k=8)) for _ in range(2))
        copied = wrong if cluster % 2 else right
        records += [(cluster, "good", right), (cluster, "web", copied), (cluster, "copy", copied)]
        truth.append((cluster, right))
    write(folder / "records.csv", "cluster_id source city", records)
    write(folder / "truth.csv", "cluster_id city", truth)


def write_facts(folder: Path) -> None:
    """Three extractors find every true fact, and one of them also finds a false one."""
    facts, labels = [], []
    for subject in range(60):
        facts += [(extractor, subject, "makes", f"tool{subject}") for extractor in "abc"]
        facts.append(("abc"[subject % 3], subject, "makes", f"noise{subject}"))
        labels += [
            (subject, "makes", f"tool{subject}", 1),
            (subject, "makes", f"noise{subject}", 0),
        ]
    write(folder / "facts.csv", "extractor subject relation object", facts)
    write(folder / "labels.csv", "subject relation object correct", labels)


@pytest.mark.long
def test_unknown_data_sets_are_scored_at_any_depth(tmp_path, capsys):
    write_records(tmp_path / "deep" / "down" / "towns")
    write_facts(tmp_path / "tools")
    write(tmp_path / "unlabelled" / "records.csv", "cluster_id city", [(1, "Oslo")])

    assert main([str(tmp_path), "--seeds", "0"]) == 0

    printed = capsys.readouterr().out
    assert "| towns | 20% |" in printed
    assert "| towns | none | .500 |" in printed
    assert "| tools | none | 1.000 | 1.000 |" in printed
    assert "| `classifier` | 1.000 |" in printed
    assert "unlabelled" not in printed


@pytest.mark.long
def test_a_broken_data_set_does_not_stop_the_others(tmp_path, capsys):
    for name in "broken", "sound", "skipped":
        write_records(tmp_path / name)
    write(tmp_path / "broken" / "truth.csv", "id city", [(1, "Oslo")])

    assert main([str(tmp_path), "--seeds", "0", "--sets", "broken", "sound"]) == 1

    printed = capsys.readouterr()
    assert "truth.csv has no column cluster_id" in printed.err
    assert "| sound |" in printed.out
    assert "skipped" not in printed.out


def test_the_settings_choose_the_trials_and_only_held_out_cells_count(tmp_path):
    write_records(tmp_path / "towns")
    settings = "[towns]\nlabel_shares = [0.4]\nalso_without_sources = true"
    (tmp_path / "accuracy.toml").write_text(settings)
    [data_set] = find_data_sets(tmp_path)

    [with_sources], [without_sources] = map(score_records, trials_of(data_set, [0]))

    assert len(with_sources.answers) == 60
    assert with_sources.ours == 1 > with_sources.vote
    assert without_sources.answers != with_sources.answers


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ("[towns]\nlabel_share = 1", [], "unknown field `label_share`"),
        ("[towns]\nmatch = { extract = '(' }", [], "not a regular expression"),
        ("", ["--sets", "cities"], "There is no data set cities. Found: towns."),
    ],
)
def test_mistakes_are_explained(tmp_path, capsys, settings, arguments, message):
    write_records(tmp_path / "towns")
    (tmp_path / "accuracy.toml").write_text(settings)
    assert main([str(tmp_path), *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("matcher", "truth", "right", "wrong"),
    [
        (Matcher(), "Oslo", " OSLO", "Oslo."),
        (Matcher(extract=r"\d{4}"), "1990-04-29", "April 1990", "1991-04-29"),
        (Matcher("letters"), "Gebr. Jänecke", "gebr janecke", "Jänecke Gebr."),
        (Matcher("words", ignored_words=("and",)), "Ada and Bo", "Bo, Ada", "Ada"),
        (Matcher("number", tolerance=0.1), "1.0", "1.1 kg", "unknown"),
        (Matcher("time"), "12/01/2011 08:05 PM", "20:05", "8:05 a.m."),
    ],
)
def test_matchers(matcher, truth, right, wrong):
    assert matcher.matches(right, truth)
    assert not matcher.matches(wrong, truth)


def test_calibration_figures():
    score = Score(0, 0, [(0.9, True), (0.9, False), (0.2, False), (0.2, False)])
    assert score.calibration_gap == pytest.approx(0.3)
    assert sure_but_wrong([score]) == 0.5
    assert sure_but_wrong([Score(0, 0, [(0.5, True)])]) is None
