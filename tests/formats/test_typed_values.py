"""What a steward types takes the type of its cell."""

import pytest

from stream_fusion.core.errors import InvalidItem
from stream_fusion.formats.files.typed_values import typed_value


@pytest.mark.parametrize(
    ("text", "examples", "value"),
    [
        ("1,500", [12], 1500),
        ("1 500 000", [12], 1_500_000),
        ("1.500.000", [12], 1_500_000),
        ("-1,500.25", [1.5], -1500.25),
        ("2,5", [12], 2.5),
        ("1.500", [2.5], 1.5),
        ("No", [True], False),
        ("1", [False], True),
        ("(None)", ["Oslo"], None),
        ("1,500", ["12"], "1,500"),
        ("many", [12, "few"], "many"),
        ('"many"', [12], "many"),
        ('["a"]', [["b"]], ["a"]),
    ],
)
def test_it_takes_the_cell_s_type(text, examples, value):
    typed = typed_value(text, examples)
    assert (typed, type(typed)) == (value, type(value))


@pytest.mark.parametrize(
    ("text", "example"),
    [("1.500", 12), ("1,500", 2.5), ("$12", 1), ("true", 1), ("maybe", True), ("a, b", ["a"])],
)
def test_what_is_not_plainly_of_that_type_is_refused(text, example):
    with pytest.raises(InvalidItem, match="double quotes"):
        typed_value(text, [example])
