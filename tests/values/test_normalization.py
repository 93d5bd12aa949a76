"""Long runs of combining marks give the standard's result, without its quadratic sorting."""

import sys
import unicodedata
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_fusion
from stream_fusion.values.normalization import _LONG_RUN, normalize
from stream_fusion.values.proper_names import split_legal_form

MARKS = "\u0301\u0316\u0323\u0344\u0345\u0f71\u0f72\u0f73\u0f81\u3099"
RUNS = st.text(MARKS + "\u0b3e\u0b47\u2260\u20ac", min_size=30, max_size=60)
LONGEST_UNSORTED = 100


@given(st.lists(RUNS | st.text("ae\u1ea1\u304b\u1100\u1161 "), max_size=5))
def test_the_result_is_that_of_the_standard_library(parts):
    for form in "NFC", "NFD":
        assert normalize(form, "".join(parts)) == unicodedata.normalize(form, "".join(parts))


def test_every_character_that_starts_with_a_mark_counts_towards_a_run():
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.combining(unicodedata.normalize("NFD", character)[0]):
            assert _LONG_RUN.fullmatch(character * 40)


@pytest.fixture
def refusing_unsorted_runs(monkeypatch):
    """Fail if the standard library is left to sort a long run of marks."""
    real = unicodedata.normalize

    def checked(form, text):
        decomposed = "".join(real("NFKD" if "K" in form else "NFD", part) for part in text)
        for _, run in groupby(map(unicodedata.combining, decomposed), bool):
            classes = list(run)[LONGEST_UNSORTED:]
            assert classes == sorted(classes)
        return real(form, text)

    monkeypatch.setattr(unicodedata, "normalize", checked)


@pytest.mark.parametrize("unit", ["\u0f73", "\u0316\u0301", "\u0301\u200b\u0316", "\u0301&#790;"])
def test_no_step_leaves_a_long_run_unsorted(unit, refusing_unsorted_runs):
    value = "a" + unit * 300
    rows = [{"cluster_id": "c", "source": source, "name": value} for source in "ab"]
    fuser = stream_fusion.Fuser(stream_fusion.train(rows))
    assert fuser.to_frame(fuser.fuse(rows))["name"].tolist() == [value]
    fact = {"extractor": "e", "subject": "c", "relation": "name", "object": value}
    assert [verdict.object for verdict in fuser.fuse_facts([fact])] == [value]


def test_a_value_at_the_size_limit_is_fused():
    value = "\u0f73" * 85_000
    assert stream_fusion.fuse([{"cluster_id": "c", "name": value}])[0].values == {"name": value}


def test_the_search_for_a_legal_form_looks_at_a_bounded_number_of_words():
    assert len(split_legal_form("oak" + " co" * 600)[1].split()) < 10
