from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from stream_fusion.values.meaning import Kind
from stream_fusion.values.standard_forms import standard_form

AUTO, TIME, NUMBER, PHONE = Kind(), Kind("time"), Kind("number"), Kind("phone")


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        ("March 12, 1984", TIME, "1984-03-12"),
        ("March 12, 1984", AUTO, "1984-03-12"),
        ("03/04/1984", Kind("time", "day_first"), "1984-04-03"),
        ("03/04/1984", Kind("time", "month_first"), "1984-03-04"),
        (19840312, TIME, "1984-03-12"),
        ("1984-03-12T00:00:00Z", TIME, "1984-03-12"),
        ("1984-03-12 00:00+02:00", TIME, "1984-03-12T00:00:00+02:00"),
        ("May 1 2024 2:55 pm CEST", TIME, "2024-05-01T14:55:00+02:00"),
        ("2024-12-31 23:59:59.999999", TIME, "2024-12-31T23:59:59.999999"),
        ("March 1984", TIME, "1984-03"),
        ("1984.0", TIME, "1984"),
        ("1984-01-01", Kind("time", pads_years=True), "1984"),
        ("2:55 pm", TIME, "14:55:00"),
        ("(415) 555-0132", Kind("phone", region="US"), "+14155550132"),
        ("020 7946 0958 x12", Kind("phone", region="GB"), "+442079460958;ext=12"),
        ("+39 06 6982 1234", AUTO, "+390669821234"),
        ("+1 415\u2011555\u20110132", PHONE, "+14155550132"),
        ("a; b", Kind("list"), ["a", "b"]),
    ],
)
def test_text_in_its_standard_form(value, kind, expected):
    assert standard_form(value, kind, "text") == expected


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ("03/04/1984", TIME),
        ("13.04.45", TIME),
        ("Dec 14", TIME),
        ("Dec 14 2:55 pm", TIME),
        ("2:55 pm CET", TIME),
        ("2024-05-01 14:55 (late)", TIME),
        ("soon", TIME),
        ("0000-01-01", TIME),
        ("0000-03-05 10:00", AUTO),
        ("Jan 0000", TIME),
        ("1.2.10", AUTO),
        ("2:55", AUTO),
        ("9:51", TIME),
        ("1:02:03", TIME),
        ("2h30", TIME),
        ("4711-2-3", AUTO),
        ("12/3456", AUTO),
        ("+5", AUTO),
        ("(415) 555-0132", PHONE),
        ("12 March 1984", Kind("text")),
        ("00501", Kind("postcode")),
        ({"a": 1}, AUTO),
    ],
)
def test_text_that_is_in_doubt_stays_as_it_is(value, kind):
    assert standard_form(value, kind, "text") == value


@pytest.mark.parametrize(
    ("value", "kind", "column", "expected"),
    [
        ("1.200", Kind("number", decimal_mark=","), "number", 1200.0),
        (1.234, Kind("number", decimal_mark=","), "number", 1.234),
        ("(1,200.50)", NUMBER, "number", -1200.5),
        ("12%", NUMBER, "number", 12.0),
        ("1\u2019200.50", NUMBER, "number", 1200.5),
        ("\u22125", NUMBER, "integer", -5),
        ("\u200e1&nbsp;200", NUMBER, "integer", 1200),
        ("\uff59\uff45\uff53", Kind("boolean"), "boolean", True),
        ("$1.5M", Kind("number", unit="usd"), "integer", 1_500_000),
        ("€5", Kind("number", unit="usd"), "number", None),
        ("about 50", NUMBER, "number", None),
        (Decimal("12345678901234567.89"), NUMBER, "number", 12345678901234567.89),
        (123456789012345679, NUMBER, "number", None),
        (123456789012345679, AUTO, "integer", 123456789012345679),
        (2**63, NUMBER, "integer", None),
        ("1.5", NUMBER, "integer", None),
        ([1], NUMBER, "number", None),
        ("Nein", Kind("boolean"), "boolean", False),
        (True, AUTO, "boolean", True),
        ("maybe", Kind("boolean"), "boolean", None),
        ("12 mars 1984", AUTO, "date", date(1984, 3, 12)),
        ("1984", TIME, "date", None),
        ("0000-01-01", TIME, "date", None),
        ("0000-03-05", TIME, "timestamp", None),
        ("2024-05-01T01:00+02:00", TIME, "timestamp", datetime(2024, 4, 30, 23, tzinfo=UTC)),
        ("2024-05-01", TIME, "timestamp", datetime(2024, 5, 1, tzinfo=UTC)),
        ("0001-01-01T00:30+02:00", TIME, "timestamp", None),
    ],
)
def test_a_typed_column_holds_the_value_or_nothing(value, kind, column, expected):
    form = standard_form(value, kind, column)
    assert (form, type(form)) == (expected, type(expected))
