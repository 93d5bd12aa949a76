from hypothesis import given
from hypothesis import strategies as st

from stream_fusion.values import parsed
from stream_fusion.values.meaning import Kind
from stream_fusion.values.parsed import ValueParser, parse_uncached


def test_the_cache_is_bounded_and_changes_no_reading(monkeypatch):
    monkeypatch.setattr(parsed, "_CACHE_SIZE", 10)
    monkeypatch.setattr(parsed, "_CHUNK", 4)
    monkeypatch.setattr(parsed, "_FEW", 28)
    parser = ValueParser()
    for start in range(0, 60, 5):
        values = [*map(str, range(start, start + 30)), 1, True, [1], "x" * 1000]
        assert parser.parse(values, Kind()).tobytes() == parse_uncached(values, Kind()).tobytes()
        assert len(parser._known[Kind()]) <= 10


def test_a_full_cache_drops_only_the_oldest_spellings_of_its_largest_kind(monkeypatch):
    monkeypatch.setattr(parsed, "_CACHE_SIZE", 20)
    parser = ValueParser()
    parser.parse_all([(["Oslo"], Kind("text"), None), (list(map(str, range(20))), Kind(), None)])
    assert list(parser._known[Kind("text")]) == ["Oslo"]
    assert list(parser._known[Kind()]) == list(map(str, range(3, 20)))


def test_a_spelling_is_cached_for_each_kind_apart():
    parser = ValueParser()
    assert parser.parse(["NA"], Kind("number"))["is_placeholder"].all()
    assert not parser.parse(["NA"], Kind("text"))["is_placeholder"].any()


CLOCKS = ["9:05", "12:30  am", "10:30  am", "00:00", "01:00", "7:00:01.5", "3pm", "25:00", "2:55p"]
BEFORE = ["", "2026-03-29 ", "1970-01-01T", "1900-01-01 ", "03/04/20 ", "Gate 7 at ", "Dec  4 "]
AFTER = ["", "Z", "+01:00", " Europe/Oslo", "Dec 14", " (late)", "-12:00"]


@given(st.sampled_from(BEFORE), st.sampled_from(AFTER), st.lists(st.sampled_from(CLOCKS)))
def test_times_that_differ_only_in_their_clock_are_read_as_each_would_be_alone(
    before, after, clocks
):
    values, kind = [before + clock + after for clock in clocks] + [1984, "N/A"], Kind("time")
    alone = b"".join(parse_uncached([value], kind).tobytes() for value in values)
    assert parse_uncached(values, kind).tobytes() == alone
