"""Code lists, units, identifiers, encodings, markup, refusals and objects, up to the flat rows."""

import math
import subprocess
import sys

import pytest

from stream_fusion import FusionError, fuse, fuse_facts, train
from stream_fusion.formats.config.config_file import parse_config
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.values.inference import infer_kind
from stream_fusion.values.kinds import interpret
from stream_fusion.values.meaning import Kind


def fused(claims, model=None, **settings):
    rows = [{"cluster_id": "c", "source": f"s{n}", "x": value} for n, value in enumerate(claims)]
    [record] = fuse(rows, model=model, config={"attributes": {"x": settings}})
    return record


def flat(values, model=None, **settings):
    config = parse_config({"attributes": {"x": settings}})
    return FlatRows(Fuser(model, config), config, ["x"]).row(fused(values, model, **settings))[1]


@pytest.mark.parametrize(
    ("settings", "same", "other", "standard"),
    [
        ({"kind": "country"}, ["KR", "kor", "South Korea", "Korea, Republic of"], "KP", "KR"),
        ({"kind": "country"}, ["NA", "Namibia", "Namibie"], "N.A.", "NA"),
        ({"kind": "subdivision"}, ["California", "CA", "us-ca"], "Colorado", "US-CA"),
        ({"kind": "currency"}, ["€", "EUR", "Euro"], "CHF", "EUR"),
        ({"unit": "kg"}, ["1,500 g", "1.5KG", 1.5], "1.5 m", 1.5),
        ({"unit": "degC"}, ["32 °F", "0 °C", "273.15 K"], "0 °F", 0),
        ({"unit": "m2"}, ["1 ha", "10000 m²"], "10000 m", 10_000),
        ({"unit": "MB"}, ["2 GB", "2000000 KB"], "2 kg", 2000),
        ({"kind": "code"}, ["9780804429573", "0-8044-2957-X"], "0306406152", "9780804429573"),
        ({}, ["0.3", 0.1 + 0.2, "0.30000001192092896"], "0.300000000001", "0.3"),
        ({}, ["Київ", "Київ".encode().decode("cp1252")], "Львів", "Київ"),
        ({}, ["Old oak", '"Old oak"', "**Old oak**", "<p>Old <b>oak</b></p>"], "<oak>", "Old oak"),
        ({}, ["10.1000/x1", "DOI: 10.1000/X1", "doi.org/10.1000/x1"], "10.1000/x2", "10.1000/x1"),
        (
            {},
            ["Di\u015f a\u011fr\u0131s\u0131", "DİŞ AĞRISI"],
            "Diş",
            "Di\u015f a\u011fr\u0131s\u0131",
        ),
        ({}, ["Constanța", "CONSTANŢA"], "Constanta", "Constanța"),
        ({"kind": "boolean"}, ["Yes.", "y"], "no", True),
        ({}, [[{"n": 1}], [{"N": "1.0", "m": None}]], [{"n": 2}], '[{"n":1}]'),
    ],
)
def test_spellings_pool_and_flat_rows_get_one_form(settings, same, other, standard):
    assert fused(same, **settings).evidence["x"].alternatives_total == 0
    assert fused([*same, other], **settings).evidence["x"].alternatives_total == 1
    assert flat(same, **settings) == standard


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["Germany", "DE", "FRA", "Japan"], Kind("country")),
        (["Texas", "TX", "GA", "Georgia", "CA"], Kind("subdivision", region="US")),
        (["USD", "Euro", "£", "CHF"], Kind("currency")),
        (["2 kg", "3 kg", "500 g", "7"], Kind("number", measure="kg")),
        (["CA", "DE", "IN", "GA"], Kind()),
        (["Jordan", "Chad", "Ida", "Per"], Kind()),
        (["12A", "3B", "7C", "9A"], Kind("code")),
        (["2 kg", "3 m", "5 s", "1 kg"], Kind("code")),
    ],
)
def test_the_kind_is_inferred_only_if_nearly_all_values_fit(values, kind):
    assert infer_kind([[value] for value in values]) == kind


def test_the_unit_of_a_sources_bare_numbers_is_learnt():
    rows = [
        {"cluster_id": n, "source": source, "x": value}
        for n in range(1, 60)
        for source, value in (("s0", n * 250), ("s1", f"{n / 4} kg"), ("s2", n * 250))
    ]
    assert flat([750], train(rows)) == 0.75


@pytest.mark.parametrize("settings", [{"unit": "stones!"}, {"unit": "kg", "kind": "phone"}])
def test_a_wrong_unit_is_refused(settings):
    with pytest.raises(FusionError, match=r"attributes\.x.*unit"):
        parse_config({"attributes": {"x": settings}})


@pytest.mark.parametrize("text", ["1 ⅕", "1 nan", "1 per", "2 pi", "30 dBm", "1 squared/m"])
def test_what_is_no_linear_unit_is_not_converted(text):
    assert math.isnan(interpret(Kind("number", measure="W"), text).magnitude)


def test_rules_compare_quantities_and_flags():
    assert fused(["900 g", "1.25 kg", "2 lb"], rule="max").values["x"] == "1.25 kg"
    assert fused(["900 g", "1.25 kg", "2 lb"], rule="min").values["x"] == "900 g"
    assert fused([False, False, 1], rule="prefer", values=[True]).values["x"] == 1
    assert fused(["0", "0", True], rule="prefer", values=[1]).values["x"] is True


@pytest.mark.parametrize(
    "nothing",
    ["Not stated.", "The document does not say who.", "[REDACTED]", "███", '=""', {"a": None}],
)
def test_a_refusal_loses_and_is_null_in_flat_rows(nothing):
    assert fused([nothing, nothing, "Ida Moe"]).values["x"] == "Ida Moe"
    assert flat([nothing, nothing]) is None


@pytest.mark.parametrize("text", ["No defects found", "Not for sale", "Lost and found", {"a": 0}])
def test_an_answer_in_the_negative_is_real(text):
    assert not interpret(Kind(), text).is_placeholder


def test_a_refusal_is_no_fact():
    said = [("Not mentioned.", "abc"), ("Ida Moe", "abc")]
    facts = [
        {"subject": "oak", "relation": "ceo", "object": object_, "extractor": extractor}
        for object_, extractors in said
        for extractor in extractors
    ]
    assert [fact.object for fact in fuse_facts(facts) if fact.accepted] == ["Ida Moe"]


def test_phones_in_a_list_are_in_e164():
    assert flat([["+44 20 7946 0123", "desk"]]) == '["+442079460123","desk"]'


@pytest.mark.parametrize(("day", "winner"), [("01-01", "1901-01-01"), ("03-04", "1902-01-01")])
def test_a_usual_placeholder_is_real_where_all_dates_are_first_days(day, winner):
    rows = [
        {"cluster_id": year, "source": f"s{n}", "x": f"{year}-{day}"}
        for year in range(1850, 1990, 4)
        for n in range(3)
    ]
    assert fused(["1901-01-01", "1901-01-01", "1902-01-01"], train(rows)).values["x"] == winner


@pytest.mark.long
def test_ordinary_values_load_none_of_the_lists():
    program = (
        "import sys, stream_fusion as sf; from stream_fusion.samples.customers import Customers;"
        "rows = Customers(100, 0).rows(); list(sf.fuse(rows, model=sf.train(rows)));"
        "print({'pint', 'pycountry', 'ftfy', 'stdnum'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_letters_that_keyboards_exchange_are_one_but_a_dotless_letter_is_its_own():
    persian, arabic = "\u06a9\u0631\u06cc\u0645", "\u0643\u0631\u064a\u0640\u0645"
    assert fused([persian, arabic]).evidence["x"].alternatives_total == 0
    assert fused(["k\u0131r", "kir"]).evidence["x"].alternatives_total == 1


@pytest.mark.parametrize(
    ("text", "is_refusal"),
    [
        ("I cannot determine this from the text.", True),
        ("Sorry, but I couldn't find that information", True),
        ("There is no mention in the document", True),
        ("Insufficient information", True),
        ("I Can't Find My Way Home", False),
    ],
)
def test_a_sentence_is_a_refusal_only_if_it_says_nothing_else(text, is_refusal):
    assert interpret(Kind(), text).is_placeholder == is_refusal
