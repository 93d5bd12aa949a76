"""What training learns of how sources write, and the differences that it must leave alone."""

import json
from random import Random

import pytest

from stream_fusion import FusionError, fuse, train
from stream_fusion.formats.config.config_file import load_config, parse_config
from stream_fusion.fusion.flat_rows import FlatRows
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.records.training import trainer
from tests.support.batches import NO_CONFIG, batch_from

STATES = {"Active": "1", "Paused": "2", "Closed": "3", "On hold": "4"}


def state(chance):
    return chance.choice(list(STATES))


def amount(chance):
    return f"{chance.randint(500, 90_000) / 100:.2f}"


def serial(chance):
    return f"{chance.choice('KLMN')}{chance.randint(10_000, 99_999)}"


def sentence(chance):
    return " ".join(
        "".join(chance.choices("abdeiklmnoru", k=chance.randint(4, 8))) for _ in range(5)
    )


def cents(text):
    return str(round(float(text) * 100))


def rows_of(make, write, clusters=200):
    """Three sources that are right nine times in ten. `write` is how the ERP gives a value."""
    chance, rows = Random(1), []
    for cluster in range(clusters):
        true = make(chance)
        for source in "crm", "erp", "shop":
            said = true if chance.random() < 0.9 else make(chance)
            said = write(said) if source == "erp" else said
            rows.append({"cluster_id": str(cluster), "source": source, "x": said})
    return rows


def fused(model, config=None, **claims):
    rows = [{"cluster_id": "c", "source": source, "x": claim} for source, claim in claims.items()]
    [record] = fuse(rows, model=model, config=config)
    return record


def outcome(model, config=None, **claims):
    record = fused(model, config, **claims)
    return record.values["x"], record.evidence["x"].alternatives_total


def flat(model, settings=None, **claims):
    config = parse_config(settings or {})
    return FlatRows(Fuser(model, config), config, ["x"]).row(fused(model, settings, **claims))[1]


def is_plain(model):
    domain = model.statistics.domains["x"]
    return not (domain.conventions or domain.decorations)


@pytest.mark.parametrize(
    ("make", "write", "usual", "other", "in_rows"),
    [
        (state, STATES.get, "Paused", "Closed", "Paused"),
        (amount, cents, "12.50", "1250", 12.5),
        (serial, "urn:part:{}".format, "K12345", "K12346", "K12345"),
        (serial, "{} (stock)".format, "K12345", "K12346", "K12345"),
    ],
)
def test_a_sources_own_form_is_pooled_and_flat_rows_get_the_usual_one(
    make, write, usual, other, in_rows
):
    model = train(rows_of(make, write))
    assert outcome(model, erp=write(usual), crm=usual, shop=other) == (usual, 1)
    assert outcome(model, erp=write(usual)) == (write(usual), 0)
    assert flat(model, erp=write(usual)) == in_rows
    veto = {"attributes": {"x": {"map": False}}}
    assert outcome(model, veto, erp=write(usual), crm=usual)[1] == 1


def test_separators_in_fixed_places_carry_no_meaning():
    model = train(rows_of(lambda c: c.randbytes(8).hex(":", 2), lambda v: v.replace(":", "_")))
    assert outcome(model, erp="00ab_11cd_22ef_33aa", crm="00ab:11cd:22ef:33aa")[1] == 0


@pytest.mark.parametrize(
    ("make", "write"),
    [
        (state, lambda v: "Active" if v == "Paused" else v),
        (state, lambda v: {"Active": "Paused", "Paused": "Active"}.get(v, v)),
        (state, lambda v: "Other" if v in ("Paused", "Closed") else v),
        (lambda c: "Oslo", lambda v: "Bergen"),
        (amount, lambda v: f"{float(v) * 1.19:.2f}"),
        (amount, "-{}".format),
        (amount, lambda v: cents(v) if v < "6" else v),
        (lambda c: c.choice(["100", "250", "400"]), lambda v: str(int(v) + 19)),
        (serial, lambda v: f"{v} rev B" if v < "M" else v),
        (serial, "{}7".format),
        (sentence, lambda v: v.rpartition(" ")[0]),
    ],
    ids=[
        "confuses",
        "swaps",
        "broader",
        "constant",
        "gross",
        "sign",
        "some",
        "fee",
        "rev",
        "digit",
        "last word",
    ],
)
def test_a_habitual_error_is_no_convention(make, write):
    assert is_plain(train(rows_of(make, write)))


def test_a_few_values_that_pair_up_by_chance_are_no_code_list():
    def gate(chance):
        return "A1" if chance.random() < 0.15 else f"{chance.choice('BCDE')}{chance.randint(2, 40)}"

    assert is_plain(train(rows_of(gate, lambda text: f"Pier {text[0]}, door {text[1:]}")))


def test_a_scale_that_holds_only_from_some_day_on_is_no_convention():
    def learnt(day_of):
        rows = rows_of(amount, str, 400)
        for row in rows:
            number = int(row["cluster_id"])
            row["on_day"] = day_of(number)
            if row["source"] == "erp" and number >= 10:
                row["x"] = cents(row["x"])
        return trainer.train(batch_from(rows), {}, NO_CONFIG)[0]

    assert is_plain(learnt(lambda number: number))
    assert not is_plain(learnt(lambda number: number % 11))


@pytest.mark.parametrize(("make", "write"), [(amount, cents), (state, STATES.get)])
def test_a_source_that_rewrote_its_values_has_broken(make, write):
    rows = [
        row | {"record_id": row["cluster_id"], "updated_at": "2026-01-01"}
        for row in rows_of(make, str)
    ]
    rewritten = [
        row | {"x": write(row["x"]), "updated_at": "2026-06-01"}
        for row in rows
        if row["source"] == "erp"
    ]
    assert is_plain(train(rows + rewritten))


@pytest.mark.parametrize(
    ("make", "write", "full", "other"),
    [
        (
            sentence,
            lambda v: v[:16].strip(),
            "oak and ash in the north",
            "oak and ash in the south",
        ),
        (lambda c: f"{c.uniform(1, 80):.5f}", lambda v: f"{float(v):.1f}", "59.91273", "59.92001"),
    ],
)
def test_a_learnt_loss_supports_the_full_value_and_never_beats_it(make, write, full, other):
    model = train(rows_of(make, write))
    assert outcome(model, erp=write(full), crm=full) == (full, 0)
    assert outcome(model, erp=write(full), crm=full, shop=other)[0] in (full, other)
    assert outcome(model, shop=write(full), crm=full)[1] == 1


@pytest.mark.parametrize(
    ("copy", "full", "is_copy"),
    [
        ("**** 4242", "4000 0566 5566 4242", True),
        ("###-##-6789", "219-45-6789", True),
        ("i***@oak.example", "ida@oak.example", True),
        ("A history of...", "A History of Oaks", True),
        ("M?ller", "Müller", True),
        ("Bj\ufffd\ufffdrn", "Bjørn", True),
        ("5,90123E+12", "5901234123457", True),
        ("**** 4242", "4000 0566 5566 4243", False),
        ("Final XXX", "Final XXXI", False),
        ("Hotel ***", "Hotel Lux", False),
        ("M?ller", "Miller", False),
        ("5.90124E+12", "5901234123457", False),
    ],
)
def test_a_visible_loss_needs_no_model(copy, full, is_copy):
    assert outcome(None, a=copy, b=copy, c=full) == ((full, 0) if is_copy else (copy, 1))


def test_the_model_holds_frequent_values_but_no_names_of_people():
    model = train(rows_of(state, STATES.get))
    assert model.pack()[0]["holds_values"]
    staff = {"Ida Moe": "im", "Per Lund": "pl", "Bo Ek": "be"}
    model = train(rows_of(lambda chance: chance.choice(list(staff)), staff.get))
    assert outcome(model, erp="pl", crm="Per Lund") == ("Per Lund", 0)
    assert "lund" not in json.dumps(model.pack()[0]).lower()
    assert not model.holds_values


def test_the_report_gives_examples():
    report = trainer.train(batch_from(rows_of(state, STATES.get)), {}, NO_CONFIG)[1]
    [found] = report.findings["x"].conventions
    assert found.sources == ["erp"]
    assert (
        [STATES[usual] for _, usual in found.examples] == [own for own, _ in found.examples] != []
    )


def test_rules_and_checks_may_name_a_value_in_a_sources_own_form():
    model = train(rows_of(state, STATES.get))
    prefer = {"attributes": {"x": {"rule": "prefer", "values": ["3"], "valid": {"one_of": [1, 3]}}}}
    assert outcome(model, prefer, erp="1", crm="Active", shop="Closed") == ("Closed", 1)


def test_the_config_adds_a_map_or_a_scale_and_outranks_the_model():
    mapped = {"attributes": {"x": {"map": {"A": "Active", "1": "Active"}}}}
    assert outcome(None, mapped, a="a", b=1, c="Closed")[1] == 1
    assert flat(None, mapped, a=1) == flat(None, mapped, a="ACTIVE") == "Active"
    scaled = {"sources": {"erp": {"scale": {"x": 0.01}}}}
    assert outcome(None, scaled, erp=1250, crm="12.50", shop="1250") == ("12.50", 1)
    model, veto = train(rows_of(amount, cents)), {"sources": {"erp": {"scale": {"x": 1}}}}
    assert outcome(model, veto, erp="1250", crm="12.50")[1] == 1
    with pytest.raises(FusionError, match=r"sources\.erp\.scale\.x"):
        parse_config({"sources": {"erp": {"scale": {"x": 0}}}})


def test_a_map_may_be_a_file_beside_the_config(tmp_path):
    (config := tmp_path / "config.toml").write_text('attributes.x.map = "codes.csv"')
    with pytest.raises(FusionError, match=r"attributes\.x\.map"):
        load_config(config)
    (tmp_path / "codes.csv").write_text("A;Active\n\nH;On hold, for now\n")
    assert load_config(config).attributes["x"].map == {"A": "Active", "H": "On hold, for now"}
    (tmp_path / "codes.csv").write_text("A,Active\nA,Archived\n")
    with pytest.raises(FusionError, match="row 2: this value has two meanings"):
        load_config(config)


@pytest.mark.parametrize(
    "config",
    [
        {"attributes": {"x": {"rule": "source_priority", "sources": ["erp"]}}},
        {"attributes": {"x": {"rule": "newest"}}},
        {"groups": {"g": {"attributes": ["x", "y"], "rule": "newest"}}},
    ],
)
def test_a_rule_that_picks_a_lossy_copy_publishes_the_full_value(config):
    said = {"crm": "219-45-6789", "shop": "300-11-2222", "web": "300-11-2222", "erp": "***-**-6789"}
    rows = [
        {"cluster_id": "c", "source": source, "updated_at": f"2026-01-0{day}", "x": claim}
        for day, (source, claim) in enumerate(said.items(), 1)
    ]
    [record] = fuse(rows, config=config)
    assert record.values["x"] == "219-45-6789"
    assert [ref.source for ref in record.evidence["x"].records] == ["crm", "erp"]


def test_the_config_adds_or_vetoes_prefixes_and_suffixes():
    listed = {"attributes": {"x": {"prefixes": ["Ref "], "suffixes": [" (old)"]}}}
    assert outcome(None, listed, erp="REF K12345", crm="K12345 (old)", web="K12345") == (
        "K12345",
        0,
    )
    assert flat(None, listed, erp="ref K12345") == "K12345"
    model = train(rows_of(serial, "urn:part:{}".format))
    claims = {"erp": "urn:part:K12345", "crm": "K12345"}
    assert outcome(model, **claims)[1] == 0
    assert outcome(model, {"attributes": {"x": {"prefixes": []}}}, **claims)[1] == 1


@pytest.mark.parametrize(
    ("make", "write", "full", "setting", "size"),
    [
        (sentence, lambda text: text[:16], "northern lights of oslo", "width", 16),
        (amount, lambda text: str(round(float(text))), "12.26", "decimals", 0),
    ],
)
def test_the_config_adds_or_vetoes_a_loss(make, write, full, setting, size):
    claims = {"erp": write(full), "crm": full}
    assert outcome(None, {"sources": {"ERP": {setting: {"x": size}}}}, **claims) == (full, 0)
    model = train(rows_of(make, write))
    assert outcome(model, **claims) == (full, 0)
    assert outcome(model, {"sources": {"erp": {setting: {"x": False}}}}, **claims)[1] == 1
    with pytest.raises(FusionError, match=f"sources.erp.{setting}.x"):
        parse_config({"sources": {"erp": {setting: {"x": True}}}})
