from stream_fusion.values import parsed
from stream_fusion.values.meaning import Kind
from stream_fusion.values.parsed import ValueParser, parse_uncached


def test_the_cache_is_bounded_and_changes_no_reading(monkeypatch):
    monkeypatch.setattr(parsed, "_CACHE_SIZE", 10)
    monkeypatch.setattr(parsed, "_CHUNK", 4)
    parser = ValueParser()
    for start in range(0, 60, 5):
        values = [*map(str, range(start, start + 30)), 1, True, [1], "x" * 1000]
        assert parser.parse(values, Kind()).tobytes() == parse_uncached(values, Kind()).tobytes()
        assert len(parser._known[Kind()]) <= 14


def test_a_spelling_is_cached_for_each_kind_apart():
    parser = ValueParser()
    assert parser.parse(["NA"], Kind("number"))["is_placeholder"].all()
    assert not parser.parse(["NA"], Kind("text"))["is_placeholder"].any()
