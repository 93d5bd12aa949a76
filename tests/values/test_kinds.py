import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_fusion.core.errors import FusionError
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.values.kinds import KINDS
from tests.support.batches import voted


@pytest.mark.parametrize(
    ("kind", "spellings"),
    [
        (None, ["2:55 PM", "14:55", "2:55p", "14:55:00", "2:55 p.m."]),
        (None, ["12:05 am", "00:05"]),
        (None, ["3pm", "15:00"]),
        (None, ["2011-12-14", "Dec 14, 2011", "14 December 2011", "12/14/11", "14.12.2011"]),
        (None, ["2011-12-14", "2011-12-14 00:00:00", "Wed, Dec 14th"]),
        (None, ["2011-12-14T14:55:00-08:00", "2:55pDec 14", "12/14/11 2:55PM PST"]),
        (None, ["1200.50", "1,200.5", "$1,200.50", "1200.5 USD", 1200.5, "+1200.5"]),
        (None, ["0", "-0", "0.00", ".0", 0]),
        (None, ["Müller", "Mu\u0308ller", "MÜLLER", "M&uuml;ller"]),
        (None, ["Acme, Inc.", "ACME  Inc", "acme\u00a0inc."]),
        (None, [{"a": 1, "b": [2]}, {"b": [2], "a": 1}]),
        ("time", ["9:00 PM", "21:00 (estimated)"]),
        ("time_day_first", ["03/04/2020", "2020-04-03"]),
        ("time_month_first", ["03/04/2020", "2020-03-04"]),
        ("name", ["Ada King", "King, Ada", "KING ADA", "Ada B. King"]),
        ("code", ["(201) 555-0100", "201 555 0100", "2015550100", 2015550100]),
        ("code", ["+1 201 555-0100", "+12015550100"]),
        ("code", ["C-39", "c39", "C 39"]),
    ],
)
def test_spellings_of_one_value_pool_their_votes(kind, spellings):
    [(value, _, records)] = voted(spellings, kind)
    assert records == len(spellings)
    assert value in spellings


# The kinds whose very purpose is to pool one of the lists below, by its first value.
POOLED_BY = {
    "00501": ["postcode"],
    "40.7128 -73.9934": ["phone"],
    "Müller": ["name", "company", "proper_name", "street"],
    "1": ["boolean", "list"],
    "[1, 2]": ["list"],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "values",
    [
        ["-2.5", "2.5", "25", "(2.5)"],
        ["00501", "501", "0501"],
        ["1,5", "15", "5 million", "5"],
        ["12345678901234567890", "12345678901234567891"],
        ["40.7128 -73.9934", "40.7128 73.9934"],
        ["1-23", "12-3"],
        ["2:55 AM", "2:55 PM", "2:55:30 PM"],
        ["Dec 14 9:00", "Dec 15 9:00"],
        ["Mon 9:00", "Tue 9:00"],
        ["9:00", "9:00-12:00"],
        ["1911-12-14", "2011-12-14", "2012-12-14"],
        ["2011-12-14 9:00Z", "2011-12-14 9:00+02:00"],
        ["2020-1-11", "2020-11-2"],
        ["Dec 14", "12-14"],
        ["Dec 14", "Dec 14 - cancelled"],
        ["$5", "€5"],
        ["C++", "C#", "B+", "B-"],
        ["Müller", "Muller"],
        ["Ada B. King", "Ada C. King"],
        [1, True, [1], {"1": 1}],
        [[1, 2], [2, 1]],
    ],
)
def test_different_values_never_merge(kind, values):
    if kind in POOLED_BY.get(str(values[0]), ()):
        return
    assert len(voted(values, kind)) == len(values)


@pytest.mark.parametrize("kind", [None, "time", "code"])
def test_an_ambiguous_day_and_month_merges_with_neither_reading(kind):
    assert len(voted(["03/04/2020", "04/03/2020", "2020-03-04", "2020-04-03"], kind)) == 4


def test_a_spelling_that_fits_two_values_joins_neither():
    assert len(voted(["Dec 14", "2011-12-14", "2012-12-14"])) == 3


def test_the_exact_kind_tells_case_apart():
    assert len(voted(["aB3", "Ab3"], "exact")) == 2


@pytest.mark.parametrize("placeholder", ["N/A", "n/a", "--", "?", "Unknown", "NULL", "TBD", []])
def test_placeholders_lose_to_a_real_value(placeholder):
    (value, confidence, _), (_, slight, _) = voted([placeholder] * 50 + ["555-0100"])
    assert value == "555-0100"
    assert slight < 0.05 < 0.5 < confidence


@pytest.mark.parametrize("word", ["NA", "Null", "None", "Nan"])
def test_words_that_only_look_like_placeholders_count_as_text(word):
    assert voted([word, word, "Other"])[0][0] == word
    assert voted([word, word, "12"], "number")[0][0] == "12"


def test_an_unknown_kind_lists_the_known_ones():
    with pytest.raises(FusionError, match=r"attributes\.a\.kind: 'data' is no kind.*number"):
        parse_config({"attributes": {"a": {"kind": "data"}}})


@given(st.sampled_from(list(KINDS)), st.text() | st.text("0123456789:-/.,+$ apmtz(٣²"))
def test_any_text_is_read_and_equals_itself(kind, text):
    assert [records for _, _, records in voted([f"{text}x", f"{text}x"], kind)] == [2]
    assert len(voted([text], kind)) == bool(text.strip())
