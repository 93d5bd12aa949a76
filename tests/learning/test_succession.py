"""Training a model's successor: remembered labels, overrides, and the decision to replace it."""

from dataclasses import replace
from pathlib import Path

import pytest

from stream_fusion.core.config import Config
from stream_fusion.formats.models.record_model import (
    load_record_model,
    record_model_bytes,
    record_model_from_bytes,
)
from stream_fusion.formats.record_files.record_file import read_batch
from stream_fusion.fusion.fuser import Fuser
from stream_fusion.learning.remembered_labels import RememberedLabels
from stream_fusion.learning.retraining import Occasion
from stream_fusion.learning.succession import train_successor
from stream_fusion.learning.training import train
from stream_fusion.library.inputs import source_of
from stream_fusion.records.evaluation import evaluate
from stream_fusion.records.training.outcomes import Outcomes
from stream_fusion.samples.customers import Customers
from tests.support.learning import BATCH

pytestmark = pytest.mark.long

CONFIG, ROUTINE = Config(), Occasion("")


def batch_of(rows):
    return read_batch(source_of("records", rows), CONFIG)


def outcomes(model, batch, truth):
    return Outcomes.join(evaluate(model, batch, truth, CONFIG).values())


@pytest.fixture(scope="module")
def labelled():
    customers = Customers(300, seed=1)
    truth = dict(list(customers.truth.items())[:80])
    return train(batch_of(customers.rows()), truth, CONFIG)[0], truth


def test_labels_come_back_from_their_hashes_unless_their_cell_has_changed(labelled):
    model, truth = labelled
    customers, stored = Customers(300, seed=1), record_model_bytes(model)
    customers.rewrite("crm", 1, BATCH, lambda _: {"email": customers.draw("email")})
    rows = customers.rows()
    recovered = RememberedLabels(record_model_from_bytes(stored, "")).truth_in(batch_of(rows))

    assert recovered.keys() == truth.keys()
    changed = {name for source, name in customers.current if source == "crm"}
    assert {name for name, row in recovered.items() if "email" in row} == truth.keys() - changed
    for name, row in recovered.items():
        claims = {v["town"] for (_, owner), v in customers.current.items() if owner == name}
        if truth[name]["town"] in claims:
            assert row["town"] == truth[name]["town"]
        else:
            assert row["town"] not in claims


def test_a_successor_keeps_the_truth_or_is_only_proposed(labelled):
    model, _ = labelled
    rows = Customers(300, seed=1).rows()
    successor = train_successor(batch_of(rows), {}, model, ROUTINE, CONFIG)
    assert successor.is_accepted and "held-out labels" in successor.reason
    assert successor.model.labels.tobytes() == model.labels.tobytes()
    assert RememberedLabels(replace(successor.model, labels=None)).are_lost  # It learnt from them.

    others = batch_of([row | {"cluster_id": f"x{row['cluster_id']}"} for row in rows])
    earlier = load_record_model(Path(__file__).parents[1] / "formats/record-model-2")
    for current in model, earlier:
        successor = train_successor(others, {}, current, Occasion("", True), CONFIG)
        assert not successor.is_accepted and "not found" in successor.reason


def test_without_labels_a_successor_must_change_little_or_have_a_reason():
    def rows(right, wrong):
        """Two sources disagree about most customers. A third sides with one of them."""
        return [
            {"cluster_id": f"c{n}", "source": source, "code": f"{kind}{n * 7919}"}
            for n in range(300)
            for source, kind in ((right, "a"), (wrong, "b"), ("third", "a"))[: 2 + (n % 3 == 0)]
        ]

    current, _ = train(same := batch_of(rows("erp", "crm")), {}, CONFIG)
    assert train_successor(same, {}, current, ROUTINE, CONFIG).is_accepted
    swapped = batch_of(rows("crm", "erp"))
    assert not train_successor(swapped, {}, current, ROUTINE, CONFIG).is_accepted
    assert train_successor(swapped, {}, current, Occasion("", True), CONFIG).is_accepted


@pytest.mark.parametrize("only_corrections", [False, True])
def test_overrides_of_the_hardest_cells_do_no_harm(only_corrections):
    customers = Customers(600, seed=2)
    current, _ = train(batch := batch_of(customers.rows()), {}, CONFIG)
    doubts = sorted(
        (evidence.confidence, name, attribute)
        for name, fused in Fuser(current, CONFIG).fuse_batch(batch, (), {}).items()
        for attribute, evidence in fused.evidence.items()
        if not only_corrections or fused.values[attribute] != customers.truth[name][attribute]
    )
    overrides = {}
    for _, name, attribute in doubts[:60]:
        overrides.setdefault(name, {})[attribute] = customers.truth[name][attribute]

    model = train_successor(batch, overrides, current, ROUTINE, CONFIG).model
    before, after = (outcomes(each, batch, customers.truth) for each in (current, model))
    assert after.precision >= before.precision - 0.002
    assert after.calibration_error <= before.calibration_error + 0.01


def test_overrides_teach_which_source_to_believe_where_agreement_cannot():
    truth = {f"c{n}": {"code": f"k{n * 7919}"} for n in range(600)}
    rows = [
        {"cluster_id": name, "source": source, "code": f"k{n * 104_729 + 1}" if is_wrong else code}
        for n, (name, code) in enumerate((name, row["code"]) for name, row in truth.items())
        for source, is_wrong in (("erp", False), ("crm", n % 2))
    ]
    current, _ = train(batch := batch_of(rows), {}, CONFIG)
    overrides = dict(list(truth.items())[1:120:2])
    successor = train_successor(batch, overrides, current, ROUTINE, CONFIG)
    assert successor.is_accepted
    assert outcomes(successor.model, batch, truth).precision > 0.98
    assert outcomes(current, batch, truth).precision < 0.9
