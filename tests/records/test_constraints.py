import pytest

from stream_fusion.core.config import Config
from stream_fusion.core.errors import FusionError
from stream_fusion.records.constraints import parse_constraints
from stream_fusion.records.domains import ClaimReader, Domain
from stream_fusion.records.features.context import constrained_table
from stream_fusion.records.training.trainer import train
from tests.support.batches import batch_from, ranked


def violations(rule, rows):
    batch = batch_from(rows)
    kinds = dict.fromkeys(batch.columns, Domain())
    cells = {name: ClaimReader(kinds, Config()).cells(batch, name) for name in kinds}
    constraints = parse_constraints([rule], kinds)
    table = constrained_table(batch, cells, kinds, constraints)
    return table.violations_within_cluster(constraints[0]).tolist()


@pytest.mark.parametrize(
    ("operator", "expected"),
    [
        ("=", [0, 1, 0]),
        ("!=", [1, 0, 1]),
        ("<", [1, 0, 0]),
        ("<=", [1, 1, 0]),
        (">", [0, 0, 1]),
        (">=", [0, 1, 1]),
    ],
)
def test_each_operator_compares_by_meaning_and_skips_unknown_values(operator, expected):
    rows = [{"n": value} for value in ("9", "10.0", 100, None, "N/A")]
    assert violations(f"not(n {operator} 10)", rows) == [*expected, 0, 0]


def test_a_rule_over_one_record_with_dates_text_and_a_spaced_name():
    rows = [
        {"first day": "2020-05-01", "end": "Jan 3, 2020", "state": "OPEN"},
        {"first day": "2020-05-01", "end": "Jan 3, 2021", "state": "open"},
        {"first day": "2020-05-01", "end": "Jan 3, 2020", "state": "void"},
    ]
    assert violations("NOT(`first day` > end AND state = 'open')", rows) == [1, 0, 0]


def test_a_rule_over_two_records_counts_both_roles_and_stays_in_its_cluster():
    rows = [{"pay": 1, "tax": 5}, {"pay": 2, "tax": 4}, {"pay": 3, "tax": 6}, {"pay": 4, "tax": 7}]
    rows.append({"cluster_id": "other", "pay": 9, "tax": 0})
    rule = "not(t1.pay > t2.pay and t1.tax < t2.tax)"
    assert violations(rule, rows) == [0.25, 0.25, 0, 0, 0]


def test_the_arrow_is_shorthand():
    written_out = "not(t1.a = t2.a and t1.b = t2.b and t1.c != t2.c)"
    assert parse_constraints(["a, b -> c"]) == parse_constraints([written_out])


@pytest.mark.parametrize(
    ("rule", "culprit", "problem"),
    [
        ("zip => city", "=>", "Expected `->`"),
        ("zip -> town", "town", "no such attribute.*'zip', 'city'"),
        ("not(city = Oslo)", "Oslo", "Quote a constant"),
        ("not(zip ~ 5)", "~", "Expected one of ="),
        ("not(5 < zip)", "5", "constant goes on the right"),
        ("not(t1.zip = t3.zip)", "t3", "two records at most"),
        ("not(zip = 1 or zip = 2)", "or", "Expected `and` or"),
        ("zip -> city;", ";", "should end here"),
        ("", "", "Expected an attribute"),
    ],
)
def test_a_bad_rule_gets_an_error_that_points_at_it(rule, culprit, problem):
    with pytest.raises(FusionError, match=f"rule 2: .*{problem}") as raised:
        parse_constraints(["zip -> city", rule], ["zip", "city"])
    _, shown, pointer = str(raised.value).split("\n")
    assert pointer.index("^") == len("    ") + rule.index(culprit)
    assert shown == f"    {rule}"


def test_a_dependency_brings_evidence_from_the_clusters_seen_in_training():
    places = [("0150", "Oslo"), ("5003", "Bergen")] * 10
    history = [
        {"cluster_id": f"c{n}", "zip": code, "city": city} for n, (code, city) in enumerate(places)
    ]
    model, _ = train(batch_from(history), {}, Config(constraints=("zip -> city",)))
    for code, city in places[:2]:
        rows = [{"zip": code, "city": "Oslo"}, {"zip": code, "city": "Bergen"}]
        value, confidence, _ = ranked(rows, "city", model)[0]
        assert value == city
        assert confidence > 0.7
